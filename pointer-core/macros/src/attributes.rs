//! Reading and completing the attributes of an item.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Attribute;

/// The attributes, with `fallback` as documentation if they have none.
pub(crate) fn documented(attributes: &[Attribute], fallback: &str) -> TokenStream {
    let is_text = |attribute: &Attribute| {
        attribute.path().is_ident("doc") && attribute.meta.require_name_value().is_ok()
    };
    let fallback = (!attributes.iter().any(is_text)).then(|| quote!(#[doc = #fallback]));
    quote!(#fallback #(#attributes)*)
}

/// Takes the attributes called `name` out of the list.
pub(crate) fn take_attributes(attributes: &mut Vec<Attribute>, name: &str) -> Vec<Attribute> {
    attributes.extract_if(.., |attribute| attribute.path().is_ident(name)).collect()
}
