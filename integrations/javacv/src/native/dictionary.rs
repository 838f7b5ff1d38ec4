//! Options and metadata.

use natptr::Result;
use natptr::jars::Class;

use super::{check, ff, text};
use crate::Options;

pub(super) struct Dictionary(pub(super) ff::AVDictionary);

impl Dictionary {
    pub(super) fn new(options: &Options) -> Result<Self> {
        let mut dictionary = Self(ff::AVDictionary::null());
        for (key, value) in options {
            // SAFETY: the dictionary is null or ours.
            check(key, unsafe { ff::av_dict_set((&mut dictionary.0, key, value, 0)) }?)?;
        }
        Ok(dictionary)
    }

    /// The dictionary as a bare address, for an object that will free it.
    pub(super) fn give_away(mut self) -> ff::AVDictionary {
        std::mem::replace(&mut self.0, ff::AVDictionary::null())
    }

    /// # Safety
    /// `dictionary` is null or live.
    pub(super) unsafe fn read(dictionary: &ff::AVDictionary) -> Result<Options> {
        let (mut options, mut entry) = (Options::new(), ff::AVDictionaryEntry::null());
        loop {
            // SAFETY: the entry is null or of this dictionary, and has two terminated strings.
            unsafe {
                entry = ff::av_dict_iterate(dictionary, &entry)?;
                if entry.is_null() {
                    return Ok(options);
                }
                options.insert(text(&entry.key()?), text(&entry.value()?));
            }
        }
    }
}

impl Drop for Dictionary {
    fn drop(&mut self) {
        // SAFETY: the dictionary is null or ours.
        _ = unsafe { ff::av_dict_free(&mut self.0) };
    }
}
