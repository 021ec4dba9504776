"""Limits for a model that runs in this process."""

from dataclasses import astuple, dataclass

from tunewright.errors import InputError


@dataclass(frozen=True)
class Resources:
    """What a local model may use. `None` picks a value that suits the machine and the model.

    Attributes:
        context: Tokens in the KV cache, which is also the longest prompt. At most 8,192 unless set.
        threads: Processor threads. The physical cores that this process is allowed, unless set.
        gpu_layers: Layers to put on the GPU. All of them, where llama.cpp was built for one, unless set.
    """

    context: int | None = None
    threads: int | None = None
    gpu_layers: int | None = None

    def __post_init__(self) -> None:
        for name, value, least in zip(("context", "threads", "gpu_layers"), astuple(self), (32, 1, 0), strict=True):
            if value is not None and value < least:
                raise InputError(f"{name} is {value}. Set it to {least} or more, or leave it out.")
