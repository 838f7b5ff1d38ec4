//! `c_struct!`: its items, and the output for those that have no fields.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Attribute, Expr, Token, Type, braced, parenthesized};

use crate::aggregate;
use crate::attributes::{documented, take_attributes};
use crate::ctype::CType;
use crate::fields::{Group, Layout};
use crate::head::{Head, view};

pub(crate) fn expand(rt: &TokenTree, input: ParseStream<'_>) -> syn::Result<TokenStream> {
    let mut output = TokenStream::new();
    while !input.is_empty() {
        let mut attributes = input.call(Attribute::parse_outer)?;
        let conditions = take_attributes(&mut attributes, "cfg");
        let reprs = take_attributes(&mut attributes, "repr");
        let layout =
            take_attributes(&mut attributes, "layout").pop().map(Layout::parse).transpose()?;
        let (visibility, keyword) = (input.parse()?, input.call(Ident::parse_any)?);
        let name: Ident = input.parse()?;
        let attributes = documented(&attributes, &format!("C's `{name}`."));
        let head = Head { reprs, layout, attributes, visibility, name };
        let items = match keyword.to_string().as_str() {
            "struct" if input.parse::<Option<Token![;]>>()?.is_some() => opaque(rt, &head),
            "struct" => aggregate::expand(rt, &head, &Group::parse(input, false)?)?,
            "union" => aggregate::expand(rt, &head, &Group::parse(input, true)?)?,
            "enum" => enumeration(rt, &head, input)?,
            "type" => function_type(rt, &head, input)?,
            _ => {
                return Err(syn::Error::new(
                    keyword.span(),
                    "expected `struct`, `union`, `enum` or `type`",
                ));
            }
        };
        // One attribute can cover many items only through a macro call.
        output.extend(match conditions.is_empty() {
            true => items,
            false => quote!(#(#conditions)* #rt::__items! { #items }),
        });
    }
    Ok(output)
}

fn opaque(rt: &TokenTree, head: &Head) -> TokenStream {
    let Head { visibility, name, .. } = head;
    let raw = format_ident!("{name}_raw");
    let view = view(rt, head, &raw);
    let about = format!("What a [`{name}`] points to. Its contents are C's own.");
    quote! {
        #view
        #[doc = #about]
        #[derive(Clone, Copy, Debug)]
        #[repr(C)]
        #[allow(non_camel_case_types)]
        #visibility struct #raw(::core::primitive::u8);
        #rt::__plain_struct!(#raw "" { 0: ::core::primitive::u8 });
        impl #rt::__internal::SealedPointerType for #name {}
        impl #name {
            /// The handle that has this address.
            #[inline]
            pub const fn from_address(address: usize) -> Self {
                Self(#rt::Pointer::from_address(address))
            }
        }
    }
}

fn enumeration(rt: &TokenTree, head: &Head, input: ParseStream<'_>) -> syn::Result<TokenStream> {
    let Head { attributes, visibility, name, .. } = head;
    input.parse::<Token![:]>()?;
    let integer: Type = input.parse()?;
    let body;
    braced!(body in input);
    let variant = |input: ParseStream<'_>| {
        let (attributes, name) = (input.call(Attribute::parse_outer)?, input.parse::<Ident>()?);
        input.parse::<Token![=]>()?;
        Ok((attributes, name, input.parse::<Expr>()?))
    };
    let variants = body.parse_terminated(variant, Token![,])?;
    let constants = variants.iter().map(|(attributes, variant, value)| {
        let attributes = documented(attributes, &format!("A [`{name}`]."));
        quote!(#attributes #[allow(non_upper_case_globals)] #visibility const #variant: #name = #name(#value);)
    });
    let names = variants.iter().map(|(_, variant, _)| {
        let text = variant.to_string();
        quote!((#variant.0, #text))
    });
    let text = name.to_string();
    // Java keeps enums in an `IntPointer`.
    let is_int = ["i32", "u32", "c_int", "c_uint"].contains(&quote!(#integer).to_string().as_str());
    let passes_as_int =
        is_int.then(|| quote!(impl #rt::ffi::PassesAs<#name> for ::core::primitive::i32 {}));
    Ok(quote! {
        #passes_as_int
        #attributes
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        #[allow(non_camel_case_types)]
        #visibility struct #name(pub #integer);
        #(#constants)*
        #rt::__plain_struct!(#name #text { 0: #integer });
        #rt::__c_enum!(#name, #integer, #text, [#(#names),*]);
    })
}

fn function_type(rt: &TokenTree, head: &Head, input: ParseStream<'_>) -> syn::Result<TokenStream> {
    let Head { attributes, visibility, name, .. } = head;
    input.parse::<Token![=]>()?;
    input.parse::<Token![fn]>()?;
    let scalar = |input: ParseStream<'_>| match (input.span(), input.parse()?) {
        (span, CType::Array { .. } | CType::Void) => Err(syn::Error::new(
            span,
            "a function type takes and returns only numbers, enums, structs and pointers",
        )),
        (_, scalar) => Ok(scalar),
    };
    let list;
    parenthesized!(list in input);
    let mut parameters = Vec::new();
    while !list.is_empty() {
        let name = list.call(Ident::parse_any)?;
        list.parse::<Token![:]>()?;
        let raw = scalar(&list)?.in_callback(rt);
        parameters.push(quote!(#name: #raw));
        list.parse::<Option<Token![,]>>()?;
    }
    let returned = input.parse::<Option<Token![->]>>()?.map(|_| scalar(input)).transpose()?;
    let returned = returned.iter().map(|returned| returned.in_callback(rt));
    input.parse::<Token![;]>()?;
    Ok(quote! {
        #attributes
        #[allow(non_camel_case_types)]
        #visibility type #name = #rt::FunctionPointer<unsafe extern "C" fn(#(#parameters),*) #(-> #returned)*>;
    })
}
