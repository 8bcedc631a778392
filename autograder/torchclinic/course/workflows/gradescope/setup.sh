#!/usr/bin/env bash
# Gradescope runs this once, as root, to build the autograder's image.
set -euo pipefail
umask 022
top=${AUTOGRADER:-/autograder}
prefix=${CLINIC_PREFIX:-/opt/torchclinic} # students' code may read this, so it holds no test
# The CPU build of torch is a tenth of the size, and needs less memory.
torch_index=${TORCH_INDEX-https://download.pytorch.org/whl/cpu}

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq @PACKAGES@

# The image's own Python is too old, so uv brings another.
python3 -m venv "$prefix/uv"
"$prefix/uv/bin/pip" install --quiet uv
UV_PYTHON_INSTALL_DIR="$prefix/python" "$prefix/uv/bin/uv" venv --seed --python @PYTHON@ "$prefix/venv"
python="$prefix/venv/bin/python"
"$python" -m pip install --quiet --no-cache-dir ${torch_index:+--extra-index-url "$torch_index"} \
    --requirement "$top/source/requirements.txt"
packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
cp -R --no-preserve=mode "$top/source/torchclinic" "$packages/"
"$python" -m compileall -q "$packages/torchclinic"

# The build fails unless the solution earns full marks. This also fills the caches.
bash "$top/source/run_autograder" --solution
