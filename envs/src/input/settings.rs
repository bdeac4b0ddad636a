//! Declaring an agent's settings once: name, meaning, default and the values allowed.

/// Declares a struct of settings, its defaults, and `read`, which takes them from a table.
#[macro_export]
macro_rules! settings {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $key:ident: $type:ty = $default:expr, $read:expr;)* }) => {
        $(#[$about])*
        #[derive(Clone, Debug, serde::Serialize)]
        pub struct $name {
            $($(#[$doc])* pub $key: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }

        impl $name {
            /// The defaults, changed by the keys of `table`.
            pub fn read(table: &$crate::input::Item) -> Result<Self, $crate::input::InputError> {
                table.with_keys(&[$(stringify!($key)),*])?;
                let mut settings = Self::default();
                $(if let Some(item) = table.get(stringify!($key)) {
                    let read: fn(&$crate::input::Item) -> Result<$type, $crate::input::InputError> = $read;
                    settings.$key = read(item)?;
                })*
                Ok(settings)
            }
        }
    };
}
