//! The procedural halves of natptr's `c_struct!` and `c_library!`. Use them through `natptr`.
//!
//! `items` is the entry of `c_struct!`, and `library` that of `c_library!`. The files use these
//! terms:
//!
//! - `rt` is the path of the runtime crate: the `$crate` that the declarative halves pass first.
//! - A struct's *view* is the pointer type that has its name and its accessors.
//! - Its *raw* struct, `<name>_raw`, is what the view points to, with the padding spelled out.
//! - Its *ABI* struct, `<name>_raw_abi`, has no padding fields, and is what C gets by value.
//! - A *group* is the fields of one struct or union, which may be nested inline in another.
//! - A *leaf* is a field that has accessors: one with a name, and not a group.

mod accessors;
mod aggregate;
mod attributes;
mod ctype;
mod fields;
mod globals;
mod head;
mod items;
mod library;
mod names;
mod parameters;

use proc_macro::TokenStream;
use proc_macro2::TokenTree;
use syn::parse::{ParseStream, Parser};

/// Runs `generate` on `input`, whose first token is the runtime's `$crate`.
fn expand(
    input: TokenStream,
    generate: fn(&TokenTree, ParseStream<'_>) -> syn::Result<proc_macro2::TokenStream>,
) -> TokenStream {
    let parser = |input: ParseStream<'_>| generate(&input.parse()?, input);
    parser.parse(input).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn c_struct(input: TokenStream) -> TokenStream {
    expand(input, items::expand)
}

#[doc(hidden)]
#[proc_macro]
pub fn c_library(input: TokenStream) -> TokenStream {
    expand(input, library::expand)
}
