"""Replacement of submodules with instances of another class that use the same state."""

from collections.abc import Mapping

from torch import nn


def replace_modules(
    model: nn.Module, replacement_classes: Mapping[type[nn.Module], type[nn.Module]]
) -> nn.Module:
    """Replace, in place, each submodule of `model` whose exact type is in `replacement_classes`.

    A replacement has the same parameter and buffer objects, children, hooks and training mode as
    the original, so optimizers and `state_dict` keys remain valid. A module that is registered
    under several names gets a single replacement. No constructor runs, so no random number is
    consumed.

    Args:
        model: the module to modify.
        replacement_classes: maps a class to one that needs no additional attributes.

    Returns:
        `model`, or its replacement if its own type is in `replacement_classes`.
    """
    replacements = {
        module: _convert_module(module, replacement_classes[type(module)])
        for module in model.modules()
        if type(module) in replacement_classes
    }
    for name, module in list(model.named_modules(remove_duplicate=False)):
        if name and module in replacements:
            model.set_submodule(name, replacements[module])
    return replacements.get(model, model)


def _convert_module(module: nn.Module, module_class: type[nn.Module]) -> nn.Module:
    """Return a shallow copy of `module` that is an instance of `module_class`."""
    state = module.__getstate__()
    # Activation checkpointing stores a `forward` on the instance, which is bound to the original.
    state.pop("forward", None)
    replacement = module_class.__new__(module_class)
    replacement.__setstate__(state)
    return replacement
