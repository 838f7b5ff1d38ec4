//! `createIndexer` and `createBuffer`, for all classes that hold an array of any rank.

use std::any::TypeId;

use pointer_core::indexer::{Index, Indexer, Kind};
use pointer_core::{Element, Error, ErrorKind, Pointer, Result};
use smallvec::SmallVec;

/// The size and the stride of each axis.
pub type Axes = SmallVec<[(i64, i64); 4]>;

/// What the elements are: the name of their indexer, their size, and how many make one value.
#[derive(Clone, Copy, Debug)]
pub struct Depth(&'static str, usize, usize);

fn unsupported(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

impl Depth {
    /// Unsigned bytes.
    pub const BYTES: Self = Self("UByte", 1, 1);

    /// For OpenCV's `CV_8U` and its relatives.
    #[inline]
    pub fn of_mat(depth: i32) -> Result<Self> {
        let all = [
            ("UByte", 1),
            ("Byte", 1),
            ("UShort", 2),
            ("Short", 2),
            ("Int", 4),
            ("Float", 4),
            ("Double", 8),
            ("Half", 2),
        ];
        let found = usize::try_from(depth).ok().and_then(|depth| all.get(depth));
        found
            .map(|&(name, size)| Self(name, size, 1))
            .ok_or_else(|| unsupported(format!("no indexer has the depth {depth}")))
    }

    /// For `IPL_DEPTH_8U` and its relatives, which are a number of bits and a sign.
    pub fn of_ipl_image(depth: i32) -> Result<Self> {
        Self::of_mat(match (depth & i32::MAX, depth < 0) {
            (8, is_signed) => is_signed.into(),
            (16, is_signed) => 2 + i32::from(is_signed),
            (32, is_signed) => 5 - i32::from(is_signed),
            (64, false) => 6,
            _ => return Err(unsupported(format!("no indexer has the depth {depth}"))),
        })
    }

    /// For the values of PyTorch's `ScalarType`.
    pub fn of_tensor(scalar_type: i64) -> Result<Self> {
        Ok(match scalar_type {
            0 | 13 | 16 => Self::BYTES,
            1 | 12 => Self("Byte", 1, 1),
            2 => Self("Short", 2, 1),
            3 | 14 => Self("Int", 4, 1),
            4 => Self("Long", 8, 1),
            5 => Self("Half", 2, 1),
            6 => Self("Float", 4, 1),
            7 => Self("Double", 8, 1),
            8 => Self("Half", 2, 2),
            9 => Self("Float", 4, 2),
            10 => Self("Double", 8, 2),
            11 => Self("Boolean", 1, 1),
            15 => Self("Bfloat16", 2, 1),
            other => return Err(unsupported(format!("no indexer has the scalar type {other}"))),
        })
    }

    fn pointer_element(self) -> TypeId {
        match self {
            Self("Float", ..) => TypeId::of::<f32>(),
            Self("Double", ..) => TypeId::of::<f64>(),
            Self(_, 1, _) => TypeId::of::<u8>(),
            Self(_, 2, _) => TypeId::of::<i16>(),
            Self(_, 4, _) => TypeId::of::<i32>(),
            Self(..) => TypeId::of::<i64>(),
        }
    }
}

/// Where the elements of an image or a tensor lie.
#[derive(Debug)]
pub struct Grid {
    data: Pointer,
    depth: Depth,
    /// The size of each axis, and its stride in elements.
    axes: Axes,
}

impl Grid {
    /// An image. `axes` has each size and its step in bytes, and the channels are one more axis.
    #[inline(always)]
    pub fn of_image(data: Pointer, depth: Depth, mut axes: Axes, channels: i64) -> Result<Self> {
        // The size is a power of two, and a division would take as long as a call of C++.
        let size = depth.1 as i64;
        for (_, step) in &mut axes {
            if *step & (size - 1) != 0 {
                return Err(unsupported(format!(
                    "a step of {step} bytes is no multiple of the element's {size}"
                )));
            }
            *step >>= size.trailing_zeros();
        }
        axes.push((channels, 1));
        Ok(Self { data, depth, axes })
    }

    /// An image of two dimensions whose pixels follow each other in a row.
    pub fn of_rows(
        data: Pointer,
        depth: Depth,
        [rows, columns, channels, step]: [i32; 4],
    ) -> Result<Self> {
        let pixel = i64::from(channels) * depth.1 as i64;
        Self::of_image(
            data,
            depth,
            Axes::from_slice(&[(rows.into(), step.into()), (columns.into(), pixel)]),
            channels.into(),
        )
    }

    /// A tensor. `axes` has each size and its stride in values.
    pub fn of_tensor(data: Pointer, depth: Depth, mut axes: Axes) -> Self {
        let parts = depth.2 as i64;
        axes.extend(axes.is_empty().then_some((1, 1)));
        axes.iter_mut().for_each(|(_, stride)| *stride *= parts);
        axes.extend((parts > 1).then_some((parts, 1)));
        Self { data, depth, axes }
    }

    /// A pointer from the first element to the last. The gap after the last row is left out, since
    /// a region at the end of an image does not have one.
    fn elements<T: Element>(&self) -> Pointer<T> {
        let last: i64 = self.axes.iter().map(|(size, stride)| (size - 1) * stride).sum();
        let is_empty = self.axes.iter().any(|(size, _)| *size <= 0);
        let mut elements: Pointer<T> = self.data.cast();
        elements.set_capacity(if is_empty { 0 } else { last as usize + 1 });
        elements
    }

    fn mismatch(&self, asked: &str) -> Error {
        let message =
            format!("the elements are those of a {}Indexer, and not of a {asked}", self.depth.0);
        Error::new(ErrorKind::InvalidArgument, message)
    }

    /// Java's `createIndexer(direct)`.
    #[inline]
    pub fn indexer<K: Kind>(&self, is_direct: bool) -> Result<Indexer<K>> {
        if K::NAME.strip_suffix("Indexer") != Some(self.depth.0) {
            return Err(self.mismatch(K::NAME));
        }
        let axes = self.axes.iter().map(|&(size, stride)| (size as usize, stride as isize));
        let (elements, index) = (self.elements(), Index::of_axes(axes));
        if is_direct {
            Indexer::create_with(&elements, index)
        } else {
            Indexer::create_copy(&elements, index)
        }
    }

    /// Java's `createBuffer()`.
    pub fn buffer<T: Element>(&self) -> Result<Pointer<T>> {
        match TypeId::of::<T>() == self.depth.pointer_element() {
            true => Ok(self.elements()),
            false => Err(self.mismatch(&format!("pointer to {}", std::any::type_name::<T>()))),
        }
    }
}
