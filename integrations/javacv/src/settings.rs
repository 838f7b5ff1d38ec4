//! JavaCV's getters and setters.

/// Declares the struct `Settings`, and on `$owner` a setter for each of its fields.
///
/// A field with a getter reads back as it was set. The owner has its own getter for any other. A map has a
/// setter for one entry and for all.
macro_rules! settings {
    (
        $owner:ty;
        $($(#[$doc:meta])* $name:ident: $type:ty = $default:expr => $set:ident $(, $get:ident)?;)*
        [texts] $($(#[$text_doc:meta])* $text:ident => $set_text:ident $(, $get_text:ident)?;)*
        [maps] $($(#[$map_doc:meta])* $map:ident => $put:ident, $put_all:ident $(, $look:ident, $look_all:ident)?;)*
    ) => {
        #[derive(Debug)]
        struct Settings {
            $($name: $type,)*
            $($text: String,)*
            $($map: $crate::Options,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: $default,)* $($text: String::new(),)* $($map: $crate::Options::new(),)* }
            }
        }

        impl $owner {
            $(
                $(#[$doc])*
                pub fn $set(&mut self, $name: $type) -> &mut Self {
                    self.settings.$name = $name;
                    self
                }

                $(
                    #[doc = concat!("See [`", stringify!($set), "`](Self::", stringify!($set), ").")]
                    pub fn $get(&self) -> $type {
                        self.settings.$name
                    }
                )?
            )*
            $(
                $(#[$text_doc])*
                pub fn $set_text(&mut self, $text: impl Into<String>) -> &mut Self {
                    self.settings.$text = $text.into();
                    self
                }

                $(
                    #[doc = concat!("See [`", stringify!($set_text), "`](Self::", stringify!($set_text), ").")]
                    pub fn $get_text(&self) -> &str {
                        &self.settings.$text
                    }
                )?
            )*
            $(
                $(#[$map_doc])*
                pub fn $put(&mut self, key: impl Into<String>, value: impl Into<String>) -> &mut Self {
                    self.settings.$map.insert(key.into(), value.into());
                    self
                }

                #[doc = concat!("Replaces all entries of [`", stringify!($put), "`](Self::", stringify!($put), ").")]
                pub fn $put_all(&mut self, entries: &$crate::Options) -> &mut Self {
                    self.settings.$map.clone_from(entries);
                    self
                }

                $(
                    #[doc = concat!("One entry of [`", stringify!($put), "`](Self::", stringify!($put), ").")]
                    pub fn $look(&self, key: &str) -> Option<&str> {
                        self.settings.$map.get(key).map(String::as_str)
                    }

                    #[doc = concat!("All entries of [`", stringify!($put), "`](Self::", stringify!($put), ").")]
                    pub fn $look_all(&self) -> &$crate::Options {
                        &self.settings.$map
                    }
                )?
            )*
        }
    };
}

pub(crate) use settings;

/// `value` if it was set, which is how JavaCV treats a size or a rate of 0.
pub(crate) fn positive(value: i32) -> Option<i32> {
    (value > 0).then_some(value)
}

pub(crate) fn not_started(class: &str) -> natptr::Error {
    natptr::Error::new(
        natptr::ErrorKind::Closed,
        format!("the {class} is not started; call `start` first"),
    )
}
