"""OpenTofu and Helm, each putting a Gadget into a workspace."""

import json
import os
from pathlib import Path

from harness import kubectl, require_program, run
from samples import gadget

SOURCE = "registry.terraform.io/hashicorp/kubernetes"


def tofu(kubeconfig, folder, *command, **spec):
    """With the provider that lies beside it, so that it asks no registry."""
    plugins = Path(require_program("tofu")).resolve().parents[1] / "plugins"
    (provider,) = plugins.glob(f"{SOURCE}/*/*")
    (folder / "tofurc").write_text(f'provider_installation {{\n dev_overrides {{\n "{SOURCE}" = "{provider}"\n }}\n}}')
    manifest = gadget("planned", **spec)
    manifest["metadata"]["namespace"] = "default"
    configuration = {
        "terraform": {"required_providers": {"kubernetes": {"source": SOURCE}}},
        "provider": {"kubernetes": {"config_path": str(kubeconfig)}},
        "resource": {"kubernetes_manifest": {"gadget": {"manifest": manifest}}},
    }
    (folder / "main.tf.json").write_text(json.dumps(configuration))
    variables = os.environ | {"TF_CLI_CONFIG_FILE": str(folder / "tofurc")}
    return run("tofu", *command, "-no-color", cwd=folder, env=variables, check=False)


def replicas_of(kubeconfig, name):
    return kubectl(kubeconfig, "get", "gadget", name, "--ignore-not-found", "-o=jsonpath={.spec.replicas}")


def assert_opentofu_manages_a_gadget(kubeconfig, folder):
    assert "1 to add" in (said := tofu(kubeconfig, folder, "plan", replicas=2)), said
    for replicas in (2, 3):
        said = tofu(kubeconfig, folder, "apply", "-auto-approve", replicas=replicas)
        assert "Apply complete" in said and replicas_of(kubeconfig, "planned") == str(replicas), said
    assert "No changes" in tofu(kubeconfig, folder, "plan", replicas=3)
    tofu(kubeconfig, folder, "destroy", "-auto-approve")
    assert replicas_of(kubeconfig, "planned") == ""


def assert_helm_manages_a_gadget(kubeconfig, folder):
    (templates := folder / "chart/templates").mkdir(parents=True)
    (templates.parent / "Chart.yaml").write_text(json.dumps({"apiVersion": "v2", "name": "gadget", "version": "1.0.0"}))
    template = json.dumps(gadget("charted", replicas=0), indent=1).replace("0", "{{ .Values.count }}")
    (templates / "gadget.yaml").write_text(template)
    helm = ["helm", f"--kubeconfig={kubeconfig}"]
    variables = os.environ | {"KUBECACHEDIR": str(folder / "cache")}
    for replicas in (2, 3):
        run(*helm, "upgrade", "--install", "gadget", templates.parent, f"--set=count={replicas}", env=variables)
        assert replicas_of(kubeconfig, "charted") == str(replicas)
    run(*helm, "uninstall", "gadget", env=variables)
    assert replicas_of(kubeconfig, "charted") == ""
