"""Starts .NET. Python.NET may lie in another environment than the one that runs the tests."""

import os
import sys

import pytest


@pytest.fixture(scope="session")
def tensors():
    sys.path.append(os.environ["PYTHONNET_PACKAGES"])
    import pythonnet

    pythonnet.load("coreclr")
    import clr

    clr.AddReference(os.environ["DLFERRY_ASSEMBLY"])
    from DLFerry import DLTensor

    return DLTensor
