"""ONNX Runtime on one thread, for tests."""

import os

import torch

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when ONNX Runtime initializes


def create_session(path_or_bytes):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path_or_bytes, options, providers=["CPUExecutionProvider"])


def run_session(session, image):
    return torch.from_numpy(session.run(None, {"image": image.numpy()})[0])
