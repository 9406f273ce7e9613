"""Merging an adapter that peft saved, such as LoRA, into a transformers model."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from bater.core.errors import InputError, listing
from bater.models.weights import State, read_weights

CONFIG = "adapter_config.json"
_KINDS = ("LORA", "LOHA", "LOKR", "IA3")
# These keys can name a module to import.
_UNSAFE = ("megatron_config", "megatron_core", "auto_mapping")
_PREFIX = "base_model.model."


@dataclass(frozen=True)
class Adapter:
    """An adapter's configuration and tensors."""

    config: dict[str, Any]
    state: State

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            config = dict(json.loads((folder / CONFIG).read_bytes()))
        except (TypeError, ValueError) as error:
            raise InputError(f"{folder / CONFIG} is damaged: {error}") from None
        if config.get("peft_type") not in _KINDS:
            raise InputError(
                f"{folder} holds an adapter of the type {config.get('peft_type')}, and bater merges "
                f"{listing(_KINDS)}. Merge it with peft's merge_and_unload(), and save the result afresh."
            )
        files = sorted(folder.glob("adapter_model.*"), key=lambda file: file.suffix != ".safetensors")
        state = read_weights(files[0] if files else folder / "adapter_model.safetensors")
        return cls({key: value for key, value in config.items() if key not in _UNSAFE}, state)

    @property
    def base(self) -> str:
        """The model that it was trained on: its name on the hub, with any revision, or its path."""
        name, revision = self.config.get("base_model_name_or_path") or "", self.config.get("revision")
        return f"{name}@{revision}" if revision else str(name)

    @property
    def replaced(self) -> State:
        """Its tensors under the model's own names. Those of a layer that it replaces whole are among them."""
        return {name.removeprefix(_PREFIX): value for name, value in self.state.items()}

    def merged_into(self, model: Any) -> Any:
        """Return the model with the adapter's changes added to its weights."""
        try:
            import peft
        except ImportError:
            raise InputError("An adapter needs peft: pip install 'bater[hf]'.") from None
        adapted = peft.get_peft_model(model, peft.PeftConfig.from_peft_type(**self.config))
        report: Any = peft.set_peft_model_state_dict(adapted, dict(self.state))
        missing = [name for name in report.missing_keys if ".default" in name]
        # With `bias: all`, peft saves the bias of a replaced layer twice.
        unused = [name for name in report.unexpected_keys if not name.endswith("modules_to_save.bias")]
        if misfits := sorted([*missing, *unused]):
            raise InputError(
                f"The adapter does not fit the model. Missing or left over: {listing(misfits, 3)}."
            )
        return adapted.merge_and_unload()
