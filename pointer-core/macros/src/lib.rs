//! The procedural halves of natptr's `c_struct!` and `c_library!`. Use them through `natptr`.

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

/// The input starts with the runtime's `$crate`.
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
