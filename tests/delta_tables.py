"""Delta tables with features that deltalake reads but does not write, made by the protocol's specification."""

import json
import struct
import zlib

import pyarrow as pa
import pyarrow.parquet as pq

_UUID = "00000000-0000-0000-0000-000000000000"


def _actions(folder, features):
    """Write a file of the numbers 0 to 3, and give the actions that make it a table."""
    (folder / "_delta_log").mkdir(parents=True)
    pq.write_table(pa.table({"n": range(4)}), folder / "rows.parquet")
    schema = {"type": "struct", "fields": [{"name": "n", "type": "long", "nullable": True, "metadata": {}}]}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}
    described = {"id": _UUID, "format": {"provider": "parquet", "options": {}}, "schemaString": json.dumps(schema)}
    described |= {"partitionColumns": [], "configuration": {}}
    size = (folder / "rows.parquet").stat().st_size
    added = {"path": "rows.parquet", "size": size, "modificationTime": 0, "dataChange": True, "partitionValues": {}}
    return [{"protocol": protocol}, {"metaData": described}], added | {"stats": '{"numRecords": 4}'}


def _write_log(folder, name, actions):
    (folder / "_delta_log" / f"{0:020}.{name}").write_text("\n".join(map(json.dumps, actions)))


def write_with_deletion_vector(folder):
    """The row of 2 is marked as deleted, in a roaring bitmap."""
    actions, added = _actions(folder, ["deletionVectors"])
    bitmap = struct.pack("<IQIIIHHIH", 1681511377, 1, 0, 12346, 1, 0, 0, 16, 2)
    framed = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (folder / f"deletion_vector_{_UUID}.bin").write_bytes(framed)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": len(bitmap), "cardinality": 1}
    _write_log(folder, "json", [*actions, {"add": added | {"deletionVector": vector}}])


def write_with_sidecar(folder):
    """Only a part of its checkpoint, in a folder within the log, names the file of rows."""
    actions, added = _actions(folder, ["v2Checkpoint"])
    (sidecar := folder / "_delta_log/_sidecars/part.parquet").parent.mkdir()
    cells = {name: [value] for name, value in added.items()}
    cells["partitionValues"] = pa.array([[]], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table({"add": pa.table(cells).to_struct_array()}), sidecar)
    part = {"path": sidecar.name, "sizeInBytes": sidecar.stat().st_size, "modificationTime": 0}
    _write_log(
        folder, f"checkpoint.{_UUID}.json", [{"checkpointMetadata": {"version": 0}}, *actions, {"sidecar": part}]
    )
    _write_log(folder, "json", actions)
