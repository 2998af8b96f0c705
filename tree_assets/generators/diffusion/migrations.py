"""Migrations of a saved model: one function from each released format to the next."""

from tree_assets.core.records import Json, Migration, renamed

_VALUE_TYPES = {"pile": "point_mass", "round": "multiple", "free": "continuous"}
_ROLES = {"levels": "categorical", "emptiness": "missingness"}


def _from_format_1(model: Json) -> Json:
    """Format 2 renamed the fields to their standard terms."""
    model = renamed(
        model,
        marginals="shares",
        class_column="held",
        conditionals="redraws",
        structural_zeros="exclusions",
        discriminator="critic",
    )
    codec = renamed(model["codec"], uniques="distinct")
    for part in ("column_fields", "gap_fields"):
        codec[part] = [renamed(entry, cardinality="levels", categories="kept", bounds="reach") for entry in codec[part]]
    for field in codec["column_fields"]:
        field["role"] = _ROLES.get(field["role"], field["role"])
    codec = renamed(codec, auxiliary_fields="gap_fields", constraints="comparisons") | {"unique_sets": []}
    for constraint in codec["constraints"]:
        is_equation = constraint["rule"]["sign"] == "==" and constraint["movable"]
        constraint |= {"kind": "equation" if is_equation else "inequality", "modelled": constraint["gap"] is not None}
    space = renamed(model["space"], numerics="numbers", categoricals="categories")
    space["lookups"] = [renamed(lookup, determinant="category") for lookup in space["lookups"]]
    space["numerics"] = [
        renamed(numeric, quantiles="scale", min_rank="edge", types="forms", maps="shapes")
        for numeric in space["numerics"]
    ]
    for value_type in (entry for variable in space["numerics"] for entry in variable["types"]):
        value_type["kind"] = _VALUE_TYPES.get(value_type["kind"], value_type["kind"])
    denoisers = [
        renamed(denoiser, timestep="level")
        | {"bundles": [renamed(bundle, categoricals="categories") for bundle in denoiser["bundles"]]}
        for denoiser in model["denoisers"]
    ]
    return model | {
        "codec": codec,
        "candidates": model["settings"]["candidates"] if model["discriminator"] else 1,
        "space": space,
        "denoisers": denoisers,
        "structural_zeros": model["structural_zeros"]["pairs"],
        "prior": model["prior"] and renamed(model["prior"], probabilities="shares"),
        "conditionals": [renamed(conditional, variable="category") for conditional in model["conditionals"]],
        "discriminator": model["discriminator"] and renamed(model["discriminator"], raking_offsets="bonuses"),
    }


MODEL_MIGRATIONS: list[Migration] = [_from_format_1]
