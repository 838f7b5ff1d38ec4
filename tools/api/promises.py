"""Where natptr promises less, or more, than its Rust declarations say."""

import re

from crates import Item

# The names that natptr reads from the environment or gives to metrics.
SOURCE_NAME = re.compile(
    r'"(NATPTR_[A-Z0-9_]+|CUDA_HOME|CUDA_PATH|VIRTUAL_ENV|CONDA_PREFIX|natptr_[a-z0-9_]+)"'
)

# docs/safety.md: this type's hidden impls are API, and hidden only to keep its page short.
HIDDEN_BUT_API = "FunctionPointer"

# Facts whose bound became looser, with the fact that implies each. Every Element is Mutable.
_MUT_PTR = "&mut T1 implements (sealed)natptr::ffi::MutPtr<T0> where T1: "
LOOSENED = {
    f"{_MUT_PTR}natptr::Element, T1: natptr::ffi::PassesAs<T0>": (
        f"{_MUT_PTR}(private)Mutable<Element: natptr::ffi::PassesAs<T0>>"
    ),
}

# The rest is "What later releases keep" in docs/bindings.md.
_VERSION = re.compile(r"\w+_VERSION(_STR)?|NPP_VER(SION)?_[A-Z]+|nvml\w+_v\d+")
_COUNT = re.compile(r"\w+(_MAX|Max|_COUNT|Count|_NUM_OPTIONS|_NUM_INPUT_TYPES)")
_CAPACITY = re.compile(r"(\w+_)?(MAX|NUM)_\w+")
# Identifiers and limits of values, whose names only look like counts.
_FIXED = re.compile(
    r"NVML_FI_(?!MAX$)|NPP_MAX_|NVML_PCIE_LINK_MAX_SPEED|NVML_DEVICE_MEMORY_LIMIT_MAX"
    r"|\w+_THRESHOLD_(\w+_)?MAX$|cudaAtomicOperation|cudaDeviceLmemResizeToMax"
)
_RESERVED = re.compile(r"(\w+_)?(reserved|nReserved)\d*(_\d+)?")


def is_generated(item: Item) -> bool:
    return "/src/generated/" in item.file or "/sys/" in item.file


def is_reserved(owner: str, item: Item) -> bool:
    """Whether a field, its accessor or its type only holds room for a later release of CUDA."""
    # In this struct, `reserved` is the memory that the driver has reserved.
    is_figure = "::nvmlMemory_v2" in owner
    return is_generated(item) and bool(_RESERVED.fullmatch(item.name)) and not is_figure


def follows_headers(constant: Item, value: int, enum_values: list[int] | None) -> bool:
    """Whether a constant gives a version or a count. `enum_values` are those of its C enum."""
    name = constant.name
    if not is_generated(constant) or _FIXED.match(name):
        return False
    if enum_values is None:
        return any(pattern.fullmatch(name) for pattern in (_VERSION, _COUNT, _CAPACITY))
    # An enum's count comes last, unlike CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT. The largest
    # `int` is there only to set the enum's size.
    return bool(_COUNT.fullmatch(name)) and value == max(enum_values) != 2**31 - 1
