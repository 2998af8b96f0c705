"""Migrations of a saved `Predictor` from each released format to the next."""

from tree_assets.core.records import Json, renamed


def _from_format_1(predictor: Json) -> Json:
    """Format 1 had other field names, and kept a column's declared options only if the column was a feature.

    Its sub-models had fixed rounds and weights, and its trees did not count their rows.
    """
    encoder = predictor["encoder"]
    declared = {part["column"]["name"]: part["column"]["declared"] for part in encoder["features"]["parts"]}
    columns = {name: declared.get(name, {"kind": "drop"}) for name in encoder["inputs"]}
    encoder["columns"] = {name: options for name, options in columns.items() if any(map(_is_set, options.items()))}
    encoder["bins"] = renamed(encoder["bins"], missing_codes="blanks", categories="levels")
    for member in predictor["members"]:
        member["trees"] = renamed(member.pop("forest"), goes_right="turns") | {"counts": None}
    recipe = predictor.pop("recipe")
    weights = recipe["sub_weights"] or [1.0, *[0.2] * (recipe["num_models"] - 1)]
    blend = {"weights": [weight / sum(weights) for weight in weights], "offset": [0.0]}
    return predictor | {"hyperparameters": recipe, "blend": blend, "linear": None, "intervals": None}


def _is_set(option: tuple[str, object]) -> bool:
    return option[1] is not None and option != ("unique", False)


PREDICTOR_MIGRATIONS = [_from_format_1]
