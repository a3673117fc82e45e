"""Look inside an ONNX file before onnxruntime is allowed to, since the file is untrusted."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from vitalgate_edge.errors import UserError

STANDARD_DOMAINS = (b"", b"ai.onnx", b"ai.onnx.ml")

# The edge has no `onnx` package, so these are the few fields of onnx.proto that we must see.
_FIELDS: dict[str, dict[int, tuple[str, str]]] = {
    "Model": {7: ("graph", "Graph"), 25: ("function", "bytes")},
    "Graph": {1: ("node", "Node"), 5: ("initializer", "Tensor"), 15: ("sparse", "Sparse")},
    "Node": {4: ("op_type", "bytes"), 5: ("attribute", "Attribute"), 7: ("domain", "bytes")},
    "Attribute": {
        5: ("tensor", "Tensor"),
        6: ("graph", "Graph"),
        10: ("tensors", "Tensor"),
        11: ("graphs", "Graph"),
        22: ("sparse", "Sparse"),
        23: ("sparses", "Sparse"),
    },
    "Sparse": {1: ("values", "Tensor"), 2: ("indices", "Tensor")},
    "Tensor": {13: ("external_data", "bytes")},
}


@cache
def _model_type() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    schema = descriptor_pb2.FileDescriptorProto(name="audit.proto")
    for name, fields in _FIELDS.items():
        part = schema.message_type.add(name=name)
        for number, (field_name, kind) in fields.items():
            field = part.field.add(name=field_name, number=number, label=kinds.LABEL_REPEATED)
            if kind == "bytes":
                field.type = kinds.TYPE_BYTES
            else:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))


def audit(content: bytes) -> None:
    """Refuse a graph that reads other files, runs custom operators or may never finish."""
    try:
        parts = [_model_type().FromString(content)]
    except message.DecodeError:
        raise UserError("it is not an ONNX file, or it is cut short") from None
    while parts:
        for field, values in parts.pop().ListFields():
            if field.message_type:
                parts.extend(values)
            elif field.name == "external_data":
                raise UserError("it keeps weights in other files (external data)")
            elif field.name == "function" or (
                field.name == "domain" and values[-1] not in STANDARD_DOMAINS
            ):
                raise UserError("it uses custom operators; only standard ONNX ones are run")
            elif field.name == "op_type" and b"Loop" in values:
                raise UserError("it uses the Loop operator, which might never finish")
