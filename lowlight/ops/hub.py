"""Pretrained weights from the Hugging Face Hub, at pinned revisions."""

from pathlib import Path
from typing import NamedTuple

from lowlight.errors import InputError

# Commit hash by repository. Any other repository is read at its main branch.
PINNED_REVISIONS = {
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "timm/vit_base_patch32_clip_224.openai": "a6f597a30f7b82c51704746581f9a4e41421e878",
    "timm/vit_base_patch16_clip_224.openai": "977e3dd0ec55ab8da155f2fbeb6b5f54948b6e3d",
    "timm/vit_large_patch14_clip_224.openai": "18d0535469bb561bf468d76c1d73aa35156c922b",
    "timm/resnet50_clip.openai": "ec3d92cf63a5f9d591f0d611b736895966c73076",
}


class HubFile(NamedTuple):
    repository: str
    filename: str

    def fetch_path(self) -> str:
        """Return the file's path in the Hub cache. The network is used only if the file is not cached."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        revision = PINNED_REVISIONS.get(self.repository, "main")
        cached_path = try_to_load_from_cache(self.repository, self.filename, revision=revision)
        if isinstance(cached_path, str):
            return cached_path
        try:
            return hf_hub_download(self.repository, self.filename, revision=revision)
        except Exception as error:  # the Hub client raises many exception types
            raise InputError(
                f"Cannot download {self.repository} at revision {revision} from huggingface.co, "
                f"and it is not cached: {error}"
            ) from error

    def resolve_revision(self) -> str:
        """Return the commit hash of the file that `fetch_path` returns. An unpinned file is fetched to find it."""
        return PINNED_REVISIONS.get(self.repository) or Path(self.fetch_path()).parent.name
