"""Builds and runs images with buildah, with no registry and no engine."""

import json
import os
import shutil
from pathlib import Path

from harness import PROJECT, TARGET, run

CHROOT = "--isolation=chroot"
# Those of distroless's `cc` image. A binary that needs any other must fail here too.
LIBRARIES = ["libc.so.6", "libm.so.6", "libgcc_s.so.1"]


class Buildah:
    def __init__(self, folder):
        self.folder = folder
        self.command = ["buildah", "--storage-driver=vfs", f"--root={folder}/images", f"--runroot={folder}/running"]

    def __call__(self, *arguments):
        return run(*self.command, *arguments).strip()

    def image_of(self, files, *settings):
        container, image = self("from", "scratch"), f"localhost/{files.name}"
        self("copy", container, files, "/")
        self("config", *settings, container)
        self("commit", container, image)
        return image

    def build(self):
        """The project's own Dockerfile, with the target folder mounted so that the dependencies are not built again."""
        cargo_home = os.environ.get("CARGO_HOME", Path.home() / ".cargo")
        toolchain = run("rustc", "--print=sysroot").strip()
        variables = {"PATH": f"{toolchain}/bin:/usr/bin", "CARGO_HOME": cargo_home, "CARGO_TARGET_DIR": TARGET}
        settings = [f"--env={name}={value}" for name, value in variables.items()]
        arguments = {
            "BUILD_IMAGE": self.image_of(self.links_into_usr(), *settings, "--env=CARGO_NET_OFFLINE=true"),
            "RUN_IMAGE": self.image_of(self.c_libraries(), "--workingdir=/"),
            "PROFILE": "test",
        }
        options = [f"--volume={folder}:{folder}:ro" for folder in ("/usr", "/etc/alternatives", toolchain)]
        options += [f"--volume={folder}:{folder}" for folder in (cargo_home, TARGET)]
        options += [f"--build-arg={name}={value}" for name, value in arguments.items()]
        self("build", CHROOT, "--pull-never", *options, "--tag=localhost/specgate", PROJECT)
        return "localhost/specgate"

    def links_into_usr(self):
        files = self.folder / "rust"
        (files / "tmp").mkdir(parents=True)
        for name in ("bin", "lib", "lib64"):
            (files / name).symlink_to(f"usr/{name}")
        return files

    def c_libraries(self):
        files = self.folder / "distroless"
        loader = next(line.split()[0] for line in run("ldd", "/bin/sh").splitlines() if "/ld-linux" in line)
        shared = Path("/lib") / run("gcc", "-print-multiarch").strip()
        for library in [Path(loader), *(shared / name for name in LIBRARIES)]:
            (copy := files / library.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copy)
        return files

    def default_command(self, image):
        config = json.loads(self("inspect", "--type=image", image))["OCIv1"]["config"]
        return config["Entrypoint"] + config["Cmd"]
