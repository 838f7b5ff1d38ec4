//! `c_struct!`: the output for structs and unions.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Attribute, Expr, ExprLit, Lit, Token, braced, token};

use crate::ctype::CType;
use crate::items::{Head, documented, pod, take_attributes, view};
use crate::names::{accessor_names, snake_case};

pub(crate) struct Group {
    is_union: bool,
    fields: Vec<Field>,
}

struct Field {
    attributes: Vec<Attribute>,
    /// `None` for padding and for an anonymous group.
    name: Option<Ident>,
    span: Span,
    accessor: Option<String>,
    content: Content,
}

enum Content {
    Typed(CType),
    Inline(Group),
}

impl Group {
    pub(crate) fn parse(input: ParseStream<'_>, is_union: bool) -> syn::Result<Self> {
        let body;
        braced!(body in input);
        let fields: Vec<Field> =
            body.parse_terminated(Field::parse, Token![,])?.into_iter().collect();
        if let Some(padding) = fields.iter().find(|field| is_union && field.is_padding()) {
            return Err(syn::Error::new(padding.span, "a union has no padding; name this member"));
        }
        match fields.is_empty() {
            true => Err(body.error("without fields, declare an opaque type: `struct Name;`")),
            false => Ok(Self { is_union, fields }),
        }
    }
}

impl Field {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let mut attributes = input.call(Attribute::parse_outer)?;
        if let Some(condition) = take_attributes(&mut attributes, "cfg").pop() {
            let message = "a field cannot have `#[cfg]`; put it on the whole struct";
            return Err(syn::Error::new_spanned(condition, message));
        }
        let accessor = take_attributes(&mut attributes, "name").pop();
        let accessor =
            accessor.map(|attribute| match &attribute.meta.require_name_value()?.value {
                Expr::Lit(ExprLit { lit: Lit::Str(name), .. }) => {
                    name.parse::<Ident>().map(|name| name.to_string())
                }
                other => Err(syn::Error::new_spanned(other, "expected a string")),
            });
        let name = input.call(Ident::parse_any)?;
        input.parse::<Token![:]>()?;
        let content = if input.peek2(token::Brace) {
            let is_union = input.parse::<Option<Token![union]>>()?.is_some();
            if !is_union {
                input.parse::<Token![struct]>()?;
            }
            Content::Inline(Group::parse(input, is_union)?)
        } else {
            Content::Typed(input.parse()?)
        };
        let (span, accessor) = (name.span(), accessor.transpose()?);
        Ok(Self { attributes, name: (name != "_").then_some(name), span, accessor, content })
    }

    fn is_padding(&self) -> bool {
        self.name.is_none() && matches!(self.content, Content::Typed(_))
    }

    /// Its name in the raw struct.
    fn member(&self, index: usize) -> Ident {
        match self.name.as_ref().map(|name| name.unraw().to_string()) {
            None => format_ident!("_{index}"),
            Some(name) if syn::parse_str::<Ident>(&name).is_err() || name == "gen" => {
                format_ident!("{name}_")
            }
            Some(name) => Ident::new(&name, self.span),
        }
    }
}

/// Collects the output for one struct or union and its inline groups.
struct Output<'a> {
    rt: &'a TokenTree,
    head: &'a Head,
    types: TokenStream,
    accessors: TokenStream,
    offsets: Vec<TokenStream>,
}

/// Where a group lies in the outermost struct.
struct Place {
    prefix: String,
    offset: TokenStream,
    /// Whether it, or a group around it, has no name.
    is_unnamed: bool,
}

pub(crate) fn expand(rt: &TokenTree, head: &Head, group: &Group) -> TokenStream {
    let name = &head.name;
    let raw = format_ident!("{name}_raw");
    let mut output =
        Output { rt, head, types: view(rt, head, &raw), accessors: quote!(), offsets: Vec::new() };
    let abi = output.group(
        group,
        &raw,
        &head.reprs,
        &Place { prefix: String::new(), offset: quote!(0), is_unnamed: false },
    );
    let Output { types, accessors, offsets, .. } = output;
    quote! {
        #types
        unsafe impl #rt::__internal::Aggregate for #raw {
            type Abi = #abi;
        }
        impl #rt::__internal::SealedPointerType for #name {
            const FIELDS: &'static [(&'static str, usize)] = &[#(#offsets),*];
            const LEAST_BYTES: usize = ::core::mem::size_of::<#raw>();
        }
        #rt::__array_view!(#name);
        #rt::__struct_view!(#name, #raw);
        #[allow(non_snake_case, unused_parens, clippy::all)]
        impl #name {
            #accessors
        }
    }
}

impl Output<'_> {
    /// Declares `raw` and its accessors, and returns the name of its twin for passing by value.
    fn group(&mut self, group: &Group, raw: &Ident, reprs: &[Attribute], place: &Place) -> Ident {
        let (rt, Head { visibility, name: view, .. }) = (self.rt, self.head);
        let (mut stored_fields, mut abi_fields, mut checks) = (Vec::new(), Vec::new(), Vec::new());
        let (mut sizes, abi) = (Vec::new(), format_ident!("{raw}_abi"));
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
                    c_name.iter().for_each(|c_name| self.accessors(field, c_name, ctype, &offset));
                    (ctype.stored(rt), ctype.abi(rt))
                }
                Content::Inline(inner) => {
                    let inner_raw = format_ident!("{raw}_{}", member.to_string().trim_matches('_'));
                    let prefix = c_name.map_or_else(|| place.prefix.clone(), |c_name| c_name + "_");
                    let is_unnamed = place.is_unnamed || field.name.is_none();
                    let inner_abi =
                        self.group(inner, &inner_raw, &[], &Place { prefix, offset, is_unnamed });
                    self.types.extend(pod(rt, &inner_raw));
                    (quote!(#inner_raw), quote!(#inner_abi))
                }
            };
            checks.push(quote_spanned!(field.span=> #rt::__internal::assert_element::<#stored>();));
            sizes.push(quote!(::core::mem::size_of::<#stored>()));
            // What has no name in C is named by its place, which a new field would change.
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
        let size = quote!(::core::mem::size_of::<#raw>());
        let (keyword, body) = if group.is_union {
            // A Rust union may hold uninitialised bytes, so the stored form is plain bytes.
            let align = quote!([::core::mem::MaybeUninit<#abi>; 0]);
            (
                quote!(union),
                quote!(_align: #align, pub bytes: [::core::primitive::u8; ::core::mem::size_of::<#abi>()]),
            )
        } else {
            let message = format!("`{view}` has implicit padding; write it out as `_: [u8; N]`");
            checks.push(
                quote_spanned!(view.span()=> ::core::assert!(#size == #(#sizes)+*, #message);),
            );
            let message = format!("the padding at the end of `{view}` is not what C adds");
            checks.push(quote_spanned!(view.span()=> ::core::assert!(#size == ::core::mem::size_of::<#abi>(), #message);));
            (quote!(struct), quote!(#(#stored_fields),*))
        };
        let about = format!("The memory layout of a [`{view}`], or of a part of it.");
        let hidden = place.is_unnamed.then(|| quote!(#[doc(hidden)]));
        let lints = quote!(
            non_camel_case_types,
            non_snake_case,
            missing_docs,
            missing_debug_implementations,
            dead_code
        );
        self.types.extend(quote! {
            #[doc = #about]
            #hidden
            #[derive(Clone, Copy, Debug)]
            #[repr(C)]
            #(#reprs)*
            #[allow(#lints)]
            #visibility struct #raw { #body }

            #[doc(hidden)]
            #[derive(Clone, Copy)]
            #[repr(C)]
            #(#reprs)*
            #[allow(#lints)]
            #visibility #keyword #abi { #(#abi_fields),* }

            const _: () = { #(#checks)* };
        });
        abi
    }

    fn accessors(&mut self, field: &Field, c_name: &str, ctype: &CType, offset: &TokenStream) {
        let rt = self.rt;
        let internal = quote!(#rt::__internal);
        let offset_number = self.offsets.len();
        self.offsets.push(quote!((#c_name, #offset)));
        let offset =
            quote!(const { <Self as #internal::SealedPointerType>::FIELDS[#offset_number].1 });
        let target =
            |taken: TokenStream| Some((taken, quote!(set_target(&self.0, #offset as i128, value))));
        let (returned, get, set) = match ctype {
            CType::Void | CType::Char | CType::Value(_) => {
                let value = ctype.stored(rt);
                (
                    value.clone(),
                    quote!(get_value(&self.0, #offset)),
                    Some((value, quote!(set_value(&self.0, #offset, value)))),
                )
            }
            CType::Aggregate(view) => {
                let set = (quote!(&#view), quote!(set_member(&self.0, #offset, value)));
                (quote!(#view), quote!(get_member(&self.0, #offset, 1, 1)), Some(set))
            }
            CType::Function(alias) => (
                quote!(#alias),
                quote!(get_target(&self.0, #offset as i128)),
                target(quote!(&#alias)),
            ),
            CType::Pointer { to, .. } => {
                let (handle, expected) = (to.handle(rt), to.expected(rt));
                let taken = match to.flattened().0 {
                    CType::Void => quote!(&impl #rt::PointerType),
                    CType::Char | CType::Value(_) => {
                        quote!(&impl #rt::PointerType<Element: #rt::ffi::PassesAs<#expected>>)
                    }
                    _ => quote!(&#handle),
                };
                (handle, quote!(get_target(&self.0, #offset as i128)), target(taken))
            }
            CType::Array { .. } => {
                let (leaf, len) = ctype.flattened();
                // With limit 0, a string in the array ends at its terminator.
                let limit = if matches!(leaf, CType::Char) { quote!(0) } else { len.clone() };
                let value = leaf.stored(rt);
                let set = matches!(leaf, CType::Value(_) | CType::Char)
                    .then(|| (quote!(&[#value]), quote!(set_array(&self.0, #offset, #len, value))));
                (leaf.handle(rt), quote!(get_member(&self.0, #offset, #len, #limit)), set)
            }
        };
        let (getter, setter) =
            accessor_names(&field.accessor.clone().unwrap_or_else(|| snake_case(c_name)));
        let alias = (getter != c_name).then(|| quote!(#[doc(alias = #c_name)]));
        let (getter, setter) = (Ident::new(&getter, field.span), Ident::new(&setter, field.span));
        let attributes = documented(&field.attributes, &format!("The field `{c_name}`."));
        self.accessors.extend(quote! {
            #attributes
            #alias
            #[inline]
            pub fn #getter(&self) -> #rt::Result<#returned> {
                #internal::#get
            }
        });
        if let Some((taken, set)) = set {
            let about = format!("Sets the field `{c_name}`.");
            self.accessors.extend(quote! {
                #[doc = #about]
                #[inline]
                pub fn #setter(&mut self, value: #taken) -> #rt::Result<&mut Self> {
                    #internal::#set.and(Ok(self))
                }
            });
        }
    }
}
