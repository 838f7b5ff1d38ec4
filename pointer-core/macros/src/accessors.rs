//! `c_struct!`: the getters and setters of a view.

use std::collections::HashSet;

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::quote;
use syn::ext::IdentExt;

use crate::attributes::documented;
use crate::ctype::CType;
use crate::fields::{Field, Placement};
use crate::names::accessor_names;
use pointer_names::snake_case;

/// A field that has accessors.
pub(crate) struct Leaf<'a> {
    pub(crate) field: &'a Field,
    /// The field's name, after the names of the groups around it: `style_width`.
    pub(crate) c_name: String,
    pub(crate) ctype: &'a CType,
    pub(crate) offset: TokenStream,
}

/// How a value is read and written. The setter's expression uses a variable called `value`.
pub(crate) struct Access {
    pub(crate) returned: TokenStream,
    pub(crate) get: TokenStream,
    /// The type that the setter takes, and its expression.
    pub(crate) set: Option<(TokenStream, TokenStream)>,
}

impl Access {
    /// For a value of `ctype` that lies `offset` bytes after the position of `parent`.
    pub(crate) fn of(
        rt: &TokenTree,
        ctype: &CType,
        parent: &TokenStream,
        offset: &TokenStream,
    ) -> Self {
        let internal = quote!(#rt::__internal);
        let pointing = |returned: TokenStream, taken: TokenStream| Self {
            returned,
            get: quote!(#internal::get_target(#parent, #offset as i128)),
            set: Some((taken, quote!(#internal::set_target(#parent, #offset as i128, value)))),
        };
        match ctype {
            CType::Void | CType::Char | CType::Bool | CType::Value(_) => Self::of_number(
                rt,
                ctype,
                quote!(#internal::get_value(#parent, #offset)),
                |value| quote!(#internal::set_value(#parent, #offset, #value)),
            ),
            CType::Aggregate(view) => Self {
                returned: quote!(#view),
                get: quote!(#internal::get_member(#parent, #offset, 1, 1)),
                set: Some((quote!(&#view), quote!(#internal::set_member(#parent, #offset, value)))),
            },
            CType::Function(alias) => pointing(quote!(#alias), quote!(&#alias)),
            CType::Pointer { to, .. } => {
                let (handle, expected) = (to.handle(rt), to.expected(rt));
                let taken = match to.flattened().0 {
                    CType::Void => quote!(&impl #rt::PointerType),
                    CType::Char | CType::Bool | CType::Value(_) => {
                        quote!(&impl #rt::PointerType<Element: #rt::ffi::PassesAs<#expected>>)
                    }
                    _ => quote!(&#handle),
                };
                pointing(handle, taken)
            }
            CType::Array { .. } => {
                let (leaf, len) = ctype.flattened();
                // With limit 0, a string in the array ends at its terminator.
                let (limit, value) = (
                    if matches!(leaf, CType::Char) { quote!(0) } else { len.clone() },
                    leaf.stored(rt),
                );
                let set = matches!(leaf, CType::Value(_) | CType::Char | CType::Bool).then(|| {
                    (quote!(&[#value]), quote!(#internal::set_array(#parent, #offset, #len, value)))
                });
                Self {
                    returned: leaf.handle(rt),
                    get: quote!(#internal::get_member(#parent, #offset, #len, #limit)),
                    set,
                }
            }
        }
    }

    /// For the view's own field that has this `number` and `offset`. The setter gives `self`.
    fn of_field(rt: &TokenTree, ctype: &CType, number: usize, offset: &TokenStream) -> Self {
        match ctype {
            CType::Void | CType::Char | CType::Bool | CType::Value(_) => Self::of_number(
                rt,
                ctype,
                quote!(#rt::__internal::get_field(self, #number)),
                |value| quote!(#rt::__internal::set_field(self, #number, #value)),
            ),
            _ => Self::of(rt, ctype, &quote!(&self.0), offset).chaining(),
        }
    }

    /// Makes the setter give `self`, so that calls can be chained.
    fn chaining(self) -> Self {
        Self { set: self.set.map(|(taken, set)| (taken, quote!(#set.and(Ok(self))))), ..self }
    }

    /// For a number or a `bool`. `get` and `set` work on the stored type, so a `bool` is converted
    /// from and to `Bool`.
    fn of_number(
        rt: &TokenTree,
        ctype: &CType,
        get: TokenStream,
        set: impl FnOnce(TokenStream) -> TokenStream,
    ) -> Self {
        let (get, value) = match ctype {
            CType::Bool => (
                quote!(#get.map(<bool as ::core::convert::From<#rt::Bool>>::from)),
                quote!(<#rt::Bool as ::core::convert::From<bool>>::from(value)),
            ),
            _ => (get, quote!(value)),
        };
        Self { returned: ctype.plain(rt), get, set: Some((ctype.plain(rt), set(value))) }
    }
}

/// The view's accessors, and the tables of its fields.
pub(crate) fn expand(
    rt: &TokenTree,
    view: &Ident,
    raw: &Ident,
    leaves: &[Leaf<'_>],
) -> syn::Result<TokenStream> {
    let (internal, mut taken) = (quote!(#rt::__internal), HashSet::new());
    let names: Vec<(String, String)> =
        leaves.iter().map(|leaf| unique_names(leaf, &mut taken)).collect();
    let (mut offsets, mut bit_fields, mut defaults, mut methods) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (leaf @ Leaf { field, c_name, ctype, offset }, own_names) in leaves.iter().zip(&names) {
        if let Some(Placement::Bits { start, end, is_signed }) = &field.placement {
            let bits = quote!(#internal::BitField { name: #c_name, start: #start, end: #end, is_signed: #is_signed });
            let set = |value| quote!(#internal::set_bits(&self.0, #bits, #value));
            methods.push(pair(
                rt,
                leaf,
                own_names,
                Access::of_number(rt, ctype, quote!(#internal::get_bits(&self.0, #bits)), set)
                    .chaining(),
            ));
            bit_fields.push(bits);
            continue;
        }
        let number = offsets.len();
        offsets.push(quote!((#c_name, #offset)));
        let offset = quote!(#internal::field_offset::<Self>(#number));
        let length = field.length.as_ref().map(|name| {
            let found = leaves.iter().position(|leaf| name.unraw() == leaf.c_name);
            let getter = &names
                [found.ok_or_else(|| syn::Error::new(name.span(), "there is no such field"))?]
            .0;
            let getter = Ident::new(getter, name.span());
            syn::Result::Ok(quote!(#internal::length(self.#getter()?)))
        });
        let (length, mut access) =
            (length.transpose()?, Access::of_field(rt, ctype, number, &offset));
        if let Some((length, get)) = length.as_ref().zip(Some(access.get.clone())) {
            access.get = quote!(Ok(#internal::with_length(#get?, #length)));
        }
        methods.push(pair(rt, leaf, own_names, access));
        methods.extend(indexed_pair(rt, leaf, own_names, length, &taken));
        defaults.extend(field.default.as_ref().map(|value| default(rt, ctype, &offset, value)));
    }
    let bit_fields = (!bit_fields.is_empty())
        .then(|| quote!(const BIT_FIELDS: &'static [#internal::BitField] = &[#(#bit_fields),*];));
    let defaults = (!defaults.is_empty())
        .then(|| quote!(const DEFAULTS: ::core::option::Option<fn(&mut [u8])> = Some(|value| { #(#defaults)* });));
    Ok(quote! {
        impl #internal::SealedPointerType for #view {
            const FIELDS: &'static [(&'static str, usize)] = &[#(#offsets),*];
            const LEAST_BYTES: usize = ::core::mem::size_of::<#raw>();
            #bit_fields
            #defaults
        }
        #[allow(non_snake_case, unused_parens, clippy::all)]
        impl #view {
            #(#methods)*
        }
    })
}

/// The names of a field's getter and setter. C can have `fooBar` beside `foo_bar`, or `x` beside
/// `set_x`, so names can clash. The later one then gets a trailing `_`.
fn unique_names(leaf: &Leaf<'_>, taken: &mut HashSet<String>) -> (String, String) {
    let (mut getter, mut setter) =
        accessor_names(&leaf.field.accessor.clone().unwrap_or_else(|| snake_case(&leaf.c_name)));
    for name in [&mut getter, &mut setter] {
        while !taken.insert(name.clone()) {
            name.push('_');
        }
    }
    (getter, setter)
}

/// A field's getter, and its setter if it has one.
fn pair(
    rt: &TokenTree,
    Leaf { field, c_name, .. }: &Leaf<'_>,
    (getter, setter): &(String, String),
    access: Access,
) -> TokenStream {
    let alias = (getter != c_name).then(|| quote!(#[doc(alias = #c_name)]));
    let (getter, setter) = (Ident::new(getter, field.span), Ident::new(setter, field.span));
    let (attributes, Access { returned, get, set }) =
        (documented(&field.attributes, &format!("The field `{c_name}`.")), access);
    let setter = set.map(|(taken, set)| {
        let about = format!("Sets the field `{c_name}`.");
        quote! {
            #[doc = #about]
            #[inline]
            #[track_caller]
            pub fn #setter(&mut self, value: #taken) -> #rt::Result<&mut Self> {
                #set
            }
        }
    });
    quote! {
        #attributes
        #alias
        #[inline]
        #[track_caller]
        pub fn #getter(&self) -> #rt::Result<#returned> {
            #get
        }
        #setter
    }
}

/// Java's `field(i)` and `field(i, value)`: for arrays, pointers to pointers, and pointers with
/// `#[len]`.
fn indexed_pair(
    rt: &TokenTree,
    Leaf { field, c_name, ctype, .. }: &Leaf<'_>,
    (getter, setter): &(String, String),
    length: Option<TokenStream>,
    taken: &HashSet<String>,
) -> Option<TokenStream> {
    let (element, fixed) = match ctype {
        CType::Array { of, .. } if matches!(**of, CType::Char) || c_name.contains("eserved") => {
            return None;
        }
        CType::Array { of, len } => (&**of, quote!(Some(#len).filter(|&len| len > 0))),
        CType::Pointer { to, .. } if length.is_some() || matches!(**to, CType::Pointer { .. }) => {
            (&**to, quote!(None))
        }
        _ => return None,
    };
    let [get_at, set_at] =
        [getter, setter].map(|name| format!("{}_at", name.trim_end_matches('_')));
    if [&get_at, &set_at].iter().any(|name| taken.contains(*name))
        || getter.ends_with('_') && taken.contains(getter.trim_end_matches('_'))
    {
        return None;
    }
    let [whole, get_at, set_at] =
        [getter, &get_at, &set_at].map(|name| Ident::new(name, field.span));
    let (len, stored) = (length.map_or(fixed, |length| quote!(Some(#length))), element.stored(rt));
    let parent = quote!(&#rt::__internal::element_at(self.#whole()?, index, #len, ::core::mem::size_of::<#stored>(), #c_name)?);
    let Access { returned, get, set } = Access::of(rt, element, &parent, &quote!(0)).chaining();
    let (about, about_setter) =
        (format!("One element of `{c_name}`."), format!("Sets one element of `{c_name}`."));
    let setter = set.map(|(taken, set)| {
        quote! {
            #[doc = #about_setter]
            #[inline]
            #[track_caller]
            pub fn #set_at(&mut self, index: impl #rt::Offset, value: #taken) -> #rt::Result<&mut Self> {
                #set
            }
        }
    });
    Some(quote! {
        #[doc = #about]
        #[inline]
        #[track_caller]
        pub fn #get_at(&self, index: impl #rt::Offset) -> #rt::Result<#returned> {
            #get
        }
        #setter
    })
}

/// The statement that puts a field's default into the bytes called `value`.
fn default(
    rt: &TokenTree,
    ctype: &CType,
    offset: &TokenStream,
    given: &TokenStream,
) -> TokenStream {
    let (internal, stored) = (quote!(#rt::__internal), ctype.stored(rt));
    match ctype {
        CType::Aggregate(view) if given.is_empty() => {
            quote!(<#view as #internal::SealedPointerType>::DEFAULTS.inspect(|f| f(&mut value[#offset..]));)
        }
        CType::Bool => {
            quote!(#internal::write_default(value, #offset, <#stored as ::core::convert::From<bool>>::from(#given));)
        }
        _ => quote!(#internal::write_default::<#stored>(value, #offset, #given);),
    }
}
