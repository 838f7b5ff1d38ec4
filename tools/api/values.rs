// The start of the crate in which `workspace.py` has constants evaluated.

/// Stands for a text, since rustdoc prints only the values of numbers.
const fn digest(mut bytes: &[u8]) -> i128 {
    let mut digest = bytes.len() as i128;
    while let [first, rest @ ..] = bytes {
        digest = (digest * 257 + *first as i128) % ((1 << 61) - 1);
        bytes = rest;
    }
    digest
}

/// A cast from a pointer to an integer is not allowed in a constant.
const fn address<T>(pointer: *const T) -> i128 {
    unsafe { std::mem::transmute::<*const T, usize>(pointer) as i128 }
}
