//! `c_library!`: global variables.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{format_ident, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Token, Visibility};

use crate::accessors::Access;
use crate::attributes::documented;
use crate::ctype::CType;

/// What follows `static`.
pub(crate) struct Global {
    is_mut: bool,
    pub(crate) name: Ident,
    ctype: CType,
}

impl Parse for Global {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (is_mut, name) = (input.parse::<Option<Token![mut]>>()?.is_some(), input.parse()?);
        input.parse::<Token![:]>()?;
        let ctype = input.parse()?;
        input.parse::<Token![;]>()?;
        Ok(Self { is_mut, name, ctype })
    }
}

impl Global {
    /// A variable is read and written like the only field of a trusted struct at its address.
    pub(crate) fn expand(
        &self,
        rt: &TokenTree,
        attributes: &[Attribute],
        visibility: &Visibility,
        address: &TokenStream,
    ) -> TokenStream {
        let (name, setter) = (&self.name, format_ident!("set_{}", self.name));
        let parent =
            quote!(&unsafe { <#rt::Pointer as #rt::PointerType>::from_c(#address.as_ptr()) }?);
        let Access { returned, get, set } = Access::of(rt, &self.ctype, &parent, &quote!(0));
        let conditions = attributes.iter().filter(|it| it.path().is_ident("cfg"));
        let head = quote! {
            #[doc = "\n# Safety\nNothing races with the access. A view or pointer that it gives is trusted: \
                each later access through that must be valid in C."]
            #[inline]
            #[track_caller]
            #[allow(non_snake_case, unused_parens, clippy::all)]
            #visibility unsafe fn
        };
        let (getter_docs, about) = (
            documented(attributes, &format!("C's variable `{name}`.")),
            format!("Sets C's variable `{name}`."),
        );
        let setter = set.filter(|_| self.is_mut).map(|(taken, set)| {
            quote!(#(#conditions)* #[doc = #about] #head #setter(value: #taken) -> #rt::Result<()> { #set })
        });
        quote!(#getter_docs #head #name() -> #rt::Result<#returned> { #get } #setter)
    }
}
