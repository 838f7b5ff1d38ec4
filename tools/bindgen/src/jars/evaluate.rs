//! Constants that only a native call can give, such as `CV_8UC3 = CV_MAKETYPE(CV_8U, 3)`.
//!
//! Java makes these calls when it loads the class. A Rust constant needs them now.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::transmute;

use pointer_natives::Loaded;

use super::classes::{Method, Type};
use super::libraries::Library;
use super::values::Literal;

#[derive(Default)]
pub(super) struct Evaluator(RefCell<BTreeMap<String, Result<Loaded, String>>>);

impl Evaluator {
    /// Calls a static native method that takes up to four integers, and gives a number.
    pub(super) fn call(
        &self,
        library: &Library<'_>,
        method: &Method<'_>,
        arguments: &[i64],
    ) -> Option<Literal> {
        let Type::Primitive(letter) = method.result else { return None };
        let mut padded = [0; 4];
        padded.get_mut(..arguments.len())?.copy_from_slice(arguments);
        let [a, b, c, d] = padded;
        let mut loaded = self.0.borrow_mut();
        let loaded = loaded.entry(library.name.clone()).or_insert_with(|| {
            let folders: Vec<_> = library.jars.iter().map(|(_, folder)| folder.clone()).collect();
            // SAFETY: the user chose to run the code of these jars.
            unsafe { pointer_natives::load(&library.name, &library.preloads, &folders) }
        });
        let function = loaded.as_ref().ok()?.symbol(&library.symbol(method)?)?;
        type Function<R> = unsafe extern "system" fn(usize, usize, i64, i64, i64, i64) -> R;
        // SAFETY: on 64-bit systems a function ignores further integer arguments. With only numbers,
        // a JNI function uses its environment for nothing but an exception, and one here would have
        // kept Java from ever loading the class.
        Some(unsafe {
            match letter {
                'D' => {
                    Literal::Float(transmute::<usize, Function<f64>>(function)(0, 0, a, b, c, d))
                }
                'F' => Literal::Float(
                    transmute::<usize, Function<f32>>(function)(0, 0, a, b, c, d).into(),
                ),
                'Z' => Literal::Integer(
                    (transmute::<usize, Function<u8>>(function)(0, 0, a, b, c, d) != 0).into(),
                ),
                _ => {
                    Literal::Integer(transmute::<usize, Function<i64>>(function)(0, 0, a, b, c, d))
                        .convert(letter)
                }
            }
        })
    }

    /// Why some libraries could not be asked.
    pub(super) fn failures(&self) -> Vec<String> {
        let loaded = self.0.borrow();
        loaded
            .values()
            .filter_map(|it| it.as_ref().err())
            .map(|it| format!("{it}. Until then, its computed constants are functions"))
            .collect()
    }
}
