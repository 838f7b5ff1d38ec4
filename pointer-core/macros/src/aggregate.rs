//! `c_struct!`: the types that stand for a struct or union.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use syn::Attribute;
use syn::ext::IdentExt;

use crate::accessors::{self, Leaf};
use crate::fields::{Content, Field, Group, Layout, Placement};
use crate::head::{Head, view};

/// Collects the output for one struct or union and its inline groups.
struct Output<'a> {
    rt: &'a TokenTree,
    head: &'a Head,
    types: TokenStream,
    leaves: Vec<Leaf<'a>>,
}

/// Where a group lies in the outermost struct.
struct Place {
    prefix: String,
    offset: TokenStream,
    /// Whether this group, or a group around it, has no name.
    is_unnamed: bool,
}

pub(crate) fn expand(rt: &TokenTree, head: &Head, group: &Group) -> syn::Result<TokenStream> {
    let (name, raw) = (&head.name, format_ident!("{}_raw", head.name));
    let mut output = Output { rt, head, types: view(rt, head, &raw), leaves: Vec::new() };
    if group.fields.iter().any(|field| field.placement.is_some()) {
        output.placed(group, &raw)?;
    } else {
        let place = Place { prefix: String::new(), offset: quote!(0), is_unnamed: false };
        output.group(group, &raw, &head.reprs, &place);
    }
    let check = head.layout.as_ref().map(|Layout { size, align }| {
        let message = format!("`{name}` does not have the size {size} and the alignment {align} here");
        let holds = quote!(::core::mem::size_of::<#raw>() == #size && ::core::mem::align_of::<#raw>() == #align);
        quote_spanned!(name.span()=> const _: () = ::core::assert!(#holds, #message);)
    });
    let (types, members) = (output.types, accessors::expand(rt, name, &raw, &output.leaves)?);
    Ok(quote! {
        #types
        #check
        #rt::__array_view!(#name);
        #rt::__struct_view!(#name, #raw);
        #members
    })
}

fn lints() -> TokenStream {
    quote!(
        non_camel_case_types,
        non_snake_case,
        missing_docs,
        missing_debug_implementations,
        dead_code
    )
}

impl<'a> Output<'a> {
    /// Declares `raw` as plain bytes, for a struct whose fields each say where they are.
    fn placed(&mut self, group: &'a Group, raw: &Ident) -> syn::Result<()> {
        let (rt, Head { visibility, name: view, layout, .. }) = (self.rt, self.head);
        let no_layout = || {
            syn::Error::new(
                view.span(),
                "with `#[offset]` or `#[bits]`, a struct needs `#[layout(size = N, align = N)]`",
            )
        };
        let Layout { size, align } = layout.as_ref().ok_or_else(no_layout)?;
        let mut checks = Vec::new();
        for field in &group.fields {
            let (Some(placement), Some(name), Content::Typed(ctype)) =
                (&field.placement, &field.name, &field.content)
            else {
                return Err(syn::Error::new(
                    field.span,
                    "here, each field has a name, a type, and `#[offset]` or `#[bits]`",
                ));
            };
            let (stored, message) =
                (ctype.stored(rt), format!("`{name}` does not fit in `{view}`"));
            let (offset, fits) = match placement {
                Placement::Offset(offset) => {
                    (quote!(#offset), quote!(#offset + ::core::mem::size_of::<#stored>() <= #size))
                }
                Placement::Bits { end, .. } => (
                    quote!(0),
                    quote!(#end <= 8 * #size && ::core::mem::size_of::<#stored>() <= 16),
                ),
            };
            checks.push(quote_spanned!(field.span=> ::core::assert!(#fits, #message);));
            self.leaves.push(Leaf { field, c_name: name.unraw().to_string(), ctype, offset });
        }
        let (about, title, lints) =
            (format!("The bytes of a [`{view}`]."), view.to_string(), lints());
        self.types.extend(quote! {
            #[doc = #about]
            #[derive(Clone, Copy, Debug)]
            #[repr(C, align(#align))]
            #[allow(#lints)]
            #visibility struct #raw { pub bytes: [::core::primitive::u8; #size] }
            #rt::__plain_struct!(#raw #title { bytes: [::core::primitive::u8; #size] } as #raw);
            const _: () = { #(#checks)* };
        });
        Ok(())
    }

    /// Declares the raw struct `raw` and its ABI struct, and returns the ABI struct's name.
    fn group(
        &mut self,
        group: &'a Group,
        raw: &Ident,
        reprs: &[Attribute],
        place: &Place,
    ) -> Ident {
        let (rt, Head { visibility, name: view, .. }) = (self.rt, self.head);
        let (mut stored_fields, mut abi_fields, mut checks) = (Vec::new(), Vec::new(), Vec::new());
        let (mut members, abi) = (Vec::new(), format_ident!("{raw}_abi"));
        let mut is_passed_as_stored = !group.is_union;
        for (index, field) in group.fields.iter().enumerate() {
            let (member, outer) = (field.member(index), &place.offset);
            let offset = match group.is_union {
                true => outer.clone(),
                false => quote!(#outer + ::core::mem::offset_of!(#raw, #member)),
            };
            let c_name =
                field.name.as_ref().map(|name| format!("{}{}", place.prefix, name.unraw()));
            let (stored, passed) = match &field.content {
                Content::Typed(ctype) => {
                    self.leaves.extend(c_name.map(|c_name| Leaf { field, c_name, ctype, offset }));
                    (ctype.stored(rt), ctype.abi(rt))
                }
                Content::Inline(inner) => {
                    let inner_raw = format_ident!("{raw}_{}", member.to_string().trim_matches('_'));
                    let prefix = c_name.map_or_else(|| place.prefix.clone(), |c_name| c_name + "_");
                    let is_unnamed = place.is_unnamed || field.name.is_none();
                    let inner_abi =
                        self.group(inner, &inner_raw, &[], &Place { prefix, offset, is_unnamed });
                    (quote!(#inner_raw), quote!(#inner_abi))
                }
            };
            is_passed_as_stored &= !field.is_padding() && stored.to_string() == passed.to_string();
            if group.is_union {
                checks.push(
                    quote_spanned!(field.span=> #rt::__internal::assert_element::<#stored>();),
                );
            }
            members.push(quote!(#member: #stored));
            // An unnamed field is named after its index, which changes when a field is added before
            // it. So the documentation hides the name.
            let hidden = field.name.is_none().then(|| quote!(#[doc(hidden)]));
            stored_fields.push(quote!(#hidden pub #member: #stored));
            if field.is_padding() {
                continue;
            }
            abi_fields.push(quote!(#member: #passed));
            if !group.is_union && group.fields[..index].last().is_some_and(Field::is_padding) {
                let message =
                    format!("the padding before `{member}` in `{view}` is not what C inserts");
                let offsets = quote!(
                    ::core::mem::offset_of!(#raw, #member)
                        == ::core::mem::offset_of!(#abi, #member)
                );
                checks.push(quote_spanned!(field.span=> ::core::assert!(#offsets, #message);));
            }
        }
        let (keyword, body) = if group.is_union {
            // A Rust union may hold uninitialised bytes, so the stored form is plain bytes.
            let align = quote!(_align: #rt::__internal::AlignedAs<#abi>);
            let bytes = quote!(bytes: [::core::primitive::u8; ::core::mem::size_of::<#abi>()]);
            members = vec![align.clone(), bytes.clone()];
            (quote!(union), quote!(#align, pub #bytes))
        } else {
            (quote!(struct), quote!(#(#stored_fields),*))
        };
        let about = format!("The memory layout of a [`{view}`], or of a part of it.");
        let hidden = place.is_unnamed.then(|| quote!(#[doc(hidden)]));
        let (title, lints) = (view.to_string(), lints());
        let checks = (!checks.is_empty()).then(|| quote!(const _: () = { #(#checks)* };));
        // Most structs are passed just as they are stored, and need no second definition.
        let (abi, abi_definition) = if is_passed_as_stored {
            (raw.clone(), None)
        } else {
            let definition = quote! {
                #[doc(hidden)]
                #[derive(Clone, Copy)]
                #[repr(C)]
                #(#reprs)*
                #[allow(#lints)]
                #visibility #keyword #abi { #(#abi_fields),* }
            };
            (abi, Some(definition))
        };
        self.types.extend(quote! {
            #[doc = #about]
            #hidden
            #[derive(Clone, Copy, Debug)]
            #[repr(C)]
            #(#reprs)*
            #[allow(#lints)]
            #visibility struct #raw { #body }
            #abi_definition
            #rt::__plain_struct!(#raw #title { #(#members),* } as #abi);
            #checks
        });
        abi
    }
}
