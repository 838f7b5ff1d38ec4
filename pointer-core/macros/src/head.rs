//! What all items of `c_struct!` have in common.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::quote;
use syn::{Attribute, Visibility};

use crate::fields::Layout;

/// What every item starts with.
pub(crate) struct Head {
    /// `#[repr]`, which belongs on the raw struct.
    pub(crate) reprs: Vec<Attribute>,
    pub(crate) layout: Option<Layout>,
    pub(crate) attributes: TokenStream,
    pub(crate) visibility: Visibility,
    pub(crate) name: Ident,
}

/// Declares the view: a newtype over a pointer to `raw`.
pub(crate) fn view(rt: &TokenTree, head: &Head, raw: &Ident) -> TokenStream {
    let Head { attributes, visibility, name, .. } = head;
    quote! {
        #attributes
        #[allow(non_camel_case_types)]
        #visibility struct #name(#rt::Pointer<#raw>);
        #rt::__pointer_view!(#name, #raw);
    }
}
