"""What MONAI's bundle specification asks of metadata.json, as a JSON schema for where MONAI's own cannot be fetched."""


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def each(value):
    return {"type": "object", "additionalProperties": value, "minProperties": 1}


def listed(*kinds):
    return {"type": "array", "items": {"type": list(kinds)}}


TEXT, RELEASE = {"type": "string", "minLength": 1}, {"type": "string", "pattern": r"^\d+(\.\d+)*$"}
TENSOR = record(
    **dict.fromkeys(["type", "format", "dtype"], TEXT),
    num_channels={"type": "integer", "minimum": 1},
    spatial_shape=listed("string", "integer"),
    value_range=listed("number"),
    is_patch_data={"type": "boolean"},
    channel_def=each(TEXT),
)
SCHEMA = record(
    **dict.fromkeys(["schema", "task", "description", "authors", "copyright"], TEXT),
    **dict.fromkeys(["version", "monai_version", "pytorch_version", "numpy_version"], RELEASE),
    changelog=each(TEXT),
    required_packages_version=each(RELEASE),
    references=listed("string"),
    network_data_format=record(inputs=record(image=TENSOR), outputs=record(pred=TENSOR)),
)
