include!(concat!(env!("OUT_DIR"), "/jars.rs"));

/// Java's `Arrays.hashCode(byte[])`.
pub fn hash_code(bytes: &[u8]) -> i32 {
    bytes.iter().fold(1, |hash, &byte| hash.wrapping_mul(31).wrapping_add((byte as i8).into()))
}
