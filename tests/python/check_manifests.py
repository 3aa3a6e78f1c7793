"""Checks the manifests in the given files against the schemas of Kubernetes and KEDA, with no cluster or network."""

import sys
from pathlib import Path

import yaml
from cloudcoil.models.keda.v1alpha1 import ScaledObject
from kubernetes_validate.utils import validate  # type: ignore[import-untyped]

KUBERNETES = "1.33"


def main(paths: list[str]) -> None:
    for path in paths:
        for manifest in yaml.safe_load_all(Path(path).read_text()):
            if manifest["kind"] == "ScaledObject":
                ScaledObject.model_validate(manifest, extra="forbid", by_name=False)
            else:
                validate(manifest, KUBERNETES, strict=True)
            print(f"{path}: {manifest['kind']} is valid")


if __name__ == "__main__":
    main(sys.argv[1:])
