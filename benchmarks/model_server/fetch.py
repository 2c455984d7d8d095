"""llama.cpp's server and a small model, fetched into the cache folder on first use."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from reconciler.sandbox.programs import Progress, cache_folder, fetch_programs

SERVER = "llama.cpp 9222.* cpu*"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_CONVERTER_NEEDS = ("gguf==0.19.*", "huggingface-hub==1.*")


def fetch_server(on_progress: Progress) -> Path:
    return fetch_programs([SERVER], on_progress) / "llama-server"


def fetch_model(on_progress: Progress) -> Path:
    model = cache_folder() / "models" / f"{MODEL.rpartition('/')[2]}.gguf"
    if not model.exists():
        on_progress(f"Fetching {MODEL} from Hugging Face, and converting it into {model}")
        model.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=model.parent) as work:
            _convert_in(Path(work)).rename(model)
    return model


def _convert_in(work: Path) -> Path:
    packages, output = work / "packages", work / "model.gguf"
    install = ["-m", "pip", "install", "--quiet", "--target", packages, *_CONVERTER_NEEDS]
    convert = [Path(__file__).with_name("convert.py"), MODEL, work, output]
    variables = os.environ | {"PYTHONPATH": str(packages)}
    for arguments in (install, convert):
        subprocess.run([sys.executable, *arguments], env=variables, check=True)
    return output
