"""Bringing the configuration folder to the version that the cluster now runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pai_management.bundle import BundleRequest, build_bundle
from pai_management.bundle.kubernetes_versions import satisfies
from pai_management.bundle.lock_file import LOCK_FILE_NAME, read_lock_file
from pai_management.cluster.target import Target
from pai_management.config import Configuration, file_names
from pai_management.config.editing import Edit, file_called, plan_rewrites
from pai_management.config.splicing import splice
from pai_management.progress import Progress
from pai_management.upgrade.planning import Options


@dataclass(frozen=True)
class FolderUpdate:
    config: Configuration
    names_version: bool
    """Whether the configuration's `kubernetes-version` fits already."""
    unlocked: Sequence[BundleRequest]
    options: Options

    @property
    def summaries(self) -> list[str]:
        file = file_called(file_names.KUBERNETES, self.config)
        edited = [] if self.names_version else [f"set kubernetes-version in {file.name}"]
        return edited + [f"lock the new packages in {LOCK_FILE_NAME}"] * bool(self.unlocked)

    def write(self, progress: Progress) -> None:
        if not self.summaries:
            return
        with progress.step("Update the configuration folder"):
            for request in self.unlocked:
                build_bundle(request, progress, file=self.options.bundle_file)
            if not self.names_version:
                # Afresh, since the admin has had all this time to change the file.
                _plan_edit(self.config, self.options.version).write()


def plan_folder_update(target: Target, options: Options) -> FolderUpdate:
    config, version = target.config, target.master.bundle.kubernetes_version
    settings, locked = config.kubernetes.bundle, read_lock_file(config.folder)
    is_named = settings.kubernetes_version and satisfies(version, settings.kubernetes_version)
    versions = {name: bundle.kubernetes for name, bundle in locked.items()}
    unlocked = [
        replace(BundleRequest.of(config, kind).ahead(version), writes_lock_file=True)
        for kind in target.bundles
        if versions.get(f"{settings.source}/{kind}") != version
    ]
    if not is_named:
        _plan_edit(config, options.version)  # Refuses now, and not when all else is done.
    return FolderUpdate(config, bool(is_named), unlocked, options)


def _plan_edit(config: Configuration, version: str) -> Edit:
    changes = {"kubernetes": {"kubernetes-version": version}}
    by_hand = f'Set `kubernetes-version: "{version}"` by hand, and run this again.'
    return plan_rewrites(
        config, {file_names.KUBERNETES: lambda text: splice(text, changes)}, by_hand
    )
