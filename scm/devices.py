"""The devices that a user names. JAX is imported only then."""

from collections.abc import Sequence
from typing import Any

from scm.errors import SCMError, listing


def chosen(device: Any) -> Sequence[Any]:
    """From "cpu", "gpu", "gpu:1", "all", one of JAX's devices, or a list of these."""
    import jax

    if isinstance(device, list | tuple) and device:
        return [each for part in device for each in chosen(part)]
    if isinstance(device, jax.Device):
        return [device]
    if device == "all":
        return jax.local_devices()
    kind, _, number = str(device).lower().partition(":")
    try:
        return [jax.local_devices(backend=kind or "?")[int(number or 0)]]
    except (RuntimeError, ValueError, IndexError):
        known = dict.fromkeys(f"{each.platform}:{each.id}" for each in [*jax.local_devices(), *jax.devices("cpu")])
        hint = '. For an NVIDIA card, install the extra "cuda"' * (kind in ("gpu", "cuda"))
        raise SCMError(f"there is no device {device!r}. JAX has {listing(known)}{hint}") from None
