//! The types of fields and parameters, and the Rust types that stand for them.

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::parse::{Parse, ParseStream};
use syn::{Expr, Path, Token, bracketed, token};

pub(crate) enum CType {
    Void,
    Char,
    Bool,
    /// A number, an enum, or any other `Element`.
    Value(TokenStream),
    /// A struct, a union or an opaque type, by the name of its view.
    Aggregate(Path),
    /// A function pointer, by the name of its alias.
    Function(Path),
    Pointer {
        is_mut: bool,
        to: Box<CType>,
    },
    Array {
        of: Box<CType>,
        len: Expr,
    },
}

impl Parse for CType {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        if input.parse::<Option<Token![*]>>()?.is_some() {
            let is_mut = input.parse::<Option<Token![mut]>>()?.is_some();
            if !is_mut {
                input.parse::<Token![const]>()?;
            }
            Ok(Self::Pointer { is_mut, to: input.parse()? })
        } else if input.parse::<Option<Token![struct]>>()?.is_some() {
            input.parse().map(Self::Aggregate)
        } else if input.parse::<Option<Token![fn]>>()?.is_some() {
            input.parse().map(Self::Function)
        } else if input.peek(token::Bracket) {
            let inside;
            bracketed!(inside in input);
            let of = inside.parse()?;
            inside.parse::<Token![;]>()?;
            Ok(Self::Array { of, len: inside.parse()? })
        } else {
            let path: Path = input.parse()?;
            Ok(match path.get_ident().map(ToString::to_string).as_deref() {
                Some("c_void") => Self::Void,
                Some("c_char") => Self::Char,
                Some("bool") => Self::Bool,
                _ => Self::Value(quote!(#path)),
            })
        }
    }
}

impl CType {
    /// The Rust type that a value is stored as, which is an `Element`.
    pub(crate) fn stored(&self, rt: &TokenTree) -> TokenStream {
        match self {
            Self::Void => quote!(#rt::Void),
            Self::Char => quote!(u8),
            Self::Bool => quote!(#rt::Bool),
            Self::Value(value) => value.clone(),
            Self::Aggregate(view) => quote!(<#view as #rt::PointerType>::Element),
            Self::Function(_) | Self::Pointer { .. } => quote!(#rt::Address),
            Self::Array { of, len } => {
                let of = of.stored(rt);
                quote!([#of; #len])
            }
        }
    }

    /// The Rust type of a field in a struct that is passed by value.
    pub(crate) fn abi(&self, rt: &TokenTree) -> TokenStream {
        match self {
            Self::Aggregate(_) => {
                let stored = self.stored(rt);
                quote!(<#stored as #rt::__internal::Aggregate>::Abi)
            }
            Self::Array { of, len } => {
                let of = of.abi(rt);
                quote!([#of; #len])
            }
            _ => self.stored(rt),
        }
    }

    /// The Rust type in which a caller gives and gets a number.
    pub(crate) fn plain(&self, rt: &TokenTree) -> TokenStream {
        if matches!(self, Self::Bool) { quote!(bool) } else { self.stored(rt) }
    }

    /// The Rust type of a callback's parameter or result.
    pub(crate) fn in_callback(&self, rt: &TokenTree) -> TokenStream {
        match (self, self.stored(rt)) {
            (Self::Aggregate(_), stored) => quote!(#rt::ffi::Passed<#stored>),
            _ => self.raw(rt),
        }
    }

    /// The Rust type that a callback sees behind a pointer. Pointers are raw pointers here.
    pub(crate) fn raw(&self, rt: &TokenTree) -> TokenStream {
        match self {
            Self::Void => quote!(::core::ffi::c_void),
            Self::Pointer { is_mut, to } => {
                let to = to.raw(rt);
                if *is_mut { quote!(*mut #to) } else { quote!(*const #to) }
            }
            _ => self.plain(rt),
        }
    }

    /// The innermost type of an array, and the number of those in it.
    pub(crate) fn flattened(&self) -> (&Self, TokenStream) {
        match self {
            Self::Array { of, len } => match of.flattened() {
                (leaf, inner) if matches!(**of, Self::Array { .. }) => {
                    (leaf, quote!((#len) * #inner))
                }
                (leaf, _) => (leaf, quote!((#len))),
            },
            leaf => (leaf, quote!(1)),
        }
    }

    /// The natptr pointer type that points to a value of this type.
    pub(crate) fn handle(&self, rt: &TokenTree) -> TokenStream {
        match self.flattened().0 {
            Self::Void => quote!(#rt::Pointer),
            Self::Aggregate(view) => quote!(#view),
            Self::Function(_) | Self::Pointer { .. } => quote!(#rt::PointerPointer),
            value => {
                let value = value.stored(rt);
                quote!(#rt::Pointer<#value>)
            }
        }
    }

    /// For a pointer to this type, the `T` for which an argument's element must be `PassesAs<T>`.
    pub(crate) fn expected(&self, rt: &TokenTree) -> TokenStream {
        match self.flattened().0 {
            Self::Void => quote!(#rt::ffi::Untyped),
            leaf => leaf.stored(rt),
        }
    }
}
