"""Writes the compiler's response files for the TensorFlow that this interpreter imports."""

import shlex
import sys
from pathlib import Path

import tensorflow as tf

folder = Path(sys.argv[1])
# As system headers, TensorFlow's own are exempt from our warnings.
compile_flags = [
    f"-isystem{flag[2:]}" if flag.startswith("-I") else flag
    for flag in tf.sysconfig.get_compile_flags()
]
# TensorFlow's C++ interface changes with each release, so the name says which one this fits.
library = folder / f"dlferry_ops-{tf.__version__}.so"
link_flags = [*tf.sysconfig.get_link_flags(), "-o", str(library)]

(folder / "link.rsp").write_text(shlex.join(link_flags))
(folder / "compile.rsp").write_text(shlex.join(compile_flags))
