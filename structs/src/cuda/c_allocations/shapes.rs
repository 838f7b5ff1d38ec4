//! The bytes of pitched allocations and of arrays. The driver's padding of arrays is not counted.

use bytemuck::{Pod, Zeroable};

/// The driver pads each row to a multiple of this many bytes.
const PITCH: u64 = 512;

// The flags of arrays, which the runtime and the driver share.
const LAYERED: u32 = 1;
const CUBEMAP: u32 = 4;
const SPARSE: u32 = 64;
const MAPPED_LATER: u32 = 128;

/// `CUDA_ARRAY_DESCRIPTOR`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct FlatArray {
    pub(super) sides: [usize; 2],
    pub(super) format: u32,
    pub(super) channels: u32,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`, without the padding at its end.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct DeepArray {
    pub(super) sides: [usize; 3],
    pub(super) format: u32,
    pub(super) channels: u32,
    pub(super) flags: u32,
}

pub(super) fn pitched_bytes(width: usize, rows: u64) -> u64 {
    (width as u64).div_ceil(PITCH).saturating_mul(PITCH).saturating_mul(rows)
}

/// The bytes of one element of a `CUarray_format`. A packed or compressed format counts as one byte
/// for each channel.
pub(super) fn element_bytes(format: u32, channels: u32) -> u64 {
    let channel = match format {
        0x02 | 0x09 | 0x10 => 2,
        0x03 | 0x0a | 0x20 => 4,
        _ => 1,
    };
    channel * u64::from(channels)
}

pub(super) fn array_bytes(sides: [usize; 3], element: u64, levels: u32, flags: u32) -> u64 {
    if flags & (SPARSE | MAPPED_LATER) != 0 {
        return 0;
    }
    let [width, height, depth] = sides.map(|side| side.max(1) as u64);
    let levels = levels.clamp(1, width.max(height).max(depth).ilog2() + 1);
    let level_bytes = |level: u32| {
        let layers = if flags & (LAYERED | CUBEMAP) == 0 { depth >> level } else { depth };
        [width >> level, height >> level, layers]
            .iter()
            .fold(element, |bytes, side| bytes.saturating_mul(*side.max(&1)))
    };
    (0..levels).map(level_bytes).fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_halve_the_sides_but_not_the_layers() {
        assert_eq!(array_bytes([8, 4, 0], 4, 99, 0), 4 * (32 + 8 + 2 + 1));
        assert_eq!(array_bytes([4, 4, 6], 1, 2, CUBEMAP), 6 * (16 + 4));
        assert_eq!(array_bytes([4, 4, 4], 1, 2, 0), 64 + 8);
        assert_eq!(array_bytes([4, 4, 4], 1, 1, SPARSE), 0);
        assert_eq!(array_bytes([usize::MAX; 3], 16, 3, 0), u64::MAX);
    }
}
