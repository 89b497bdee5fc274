"""ONNX models, translated to the text of a program. Only `model` may be imported without the onnx package."""
