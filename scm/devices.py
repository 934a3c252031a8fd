"""Where and how JAX computes. It is imported only when it is needed."""

import contextlib
import contextvars
from collections.abc import Iterator, Sequence
from typing import Any

from scm.errors import SCMError, listing

_CARD_WORK = 2**25

_named: contextvars.ContextVar[tuple[Any, ...]] = contextvars.ContextVar("devices", default=())


@contextlib.contextmanager
def using(device: Any) -> Iterator[None]:
    """Within this, plans are made for the device, or for several at once. None changes nothing."""
    found = _named.get() if device is None else tuple(dict.fromkeys(chosen(device)))
    if len({each.platform for each in found}) > 1:
        raise SCMError(f"devices that share the draws must be of one kind, but got {listing(found)}")
    token = _named.set(found)
    try:
        yield
    finally:
        _named.reset(token)


@contextlib.contextmanager
def usual_promotion() -> Iterator[None]:
    """A caller's stricter settings are for the caller's own code."""
    import jax

    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def current(resident_work: float = 0) -> tuple[Any, ...]:
    """Those that the user named. Failing that, a card only for much work, in rows times draws, whose values stay on it.

    Small work would wait on launches, and a sample on its way to the host. The threshold is an estimate.
    """
    import jax

    default = _named.get() or jax.config.jax_default_device  # type: ignore[attr-defined]
    if default is None and resident_work < _CARD_WORK and "cpu" in (jax.config.jax_platforms or "cpu"):  # type: ignore[attr-defined]
        default = "cpu"
    if default is None or isinstance(default, str):
        return (jax.local_devices(backend=default)[0],)
    return default if isinstance(default, tuple) else (default,)


def are_cards(devices: Sequence[Any]) -> bool:
    """Several devices of any kind are run as cards are."""
    return len(devices) > 1 or devices[0].platform != "cpu"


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
