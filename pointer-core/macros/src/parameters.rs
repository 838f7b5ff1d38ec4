//! `c_library!`: how arguments get to C, and results come back.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Lifetime, Path, Token, Type};

use crate::ctype::CType;

syn::custom_keyword!(status);
syn::custom_keyword!(CStr);

/// The number of arguments that the runtime's `prepare_rest` returns.
const VARIADIC_ARGUMENTS: usize = 16;

/// The function that a parameter belongs to.
pub(crate) struct Callee<'a> {
    pub(crate) rt: &'a TokenTree,
    pub(crate) name: &'a str,
    pub(crate) is_safe: bool,
    /// Whether the pointers that the function returns or stores are trusted views.
    pub(crate) is_trusted: bool,
}

/// How one argument gets from the Rust caller to C and back.
#[derive(Default)]
pub(crate) struct Parameter {
    pub(crate) name: TokenStream,
    /// The parameter in the Rust function's signature.
    pub(crate) declared: TokenStream,
    /// The statements before the call.
    pub(crate) before: TokenStream,
    pub(crate) c_type: TokenStream,
    /// The expression that C is given.
    pub(crate) passed: TokenStream,
    /// The statements after the call.
    pub(crate) after: TokenStream,
    /// Whether the parameter is a pointer, which is passed as a `Prepared` value.
    pub(crate) is_pointer: bool,
    /// For `S*` or `S**`, the view `S`, and whether the parameter is `S**`.
    pub(crate) view: Option<(Path, bool)>,
}

/// A hygienic name for a local variable, which cannot clash with a parameter's name. Hygiene does
/// not hide constants, so the prefix keeps the name apart from a header's, such as `success`.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(&format!("natptr_{name}"), Span::mixed_site())
}

/// The parameter that stands for `...`.
pub(crate) fn rest(&Callee { rt, name, is_trusted, .. }: &Callee<'_>) -> Parameter {
    let (rest, place) = (local("rest"), format!("{name}(...)"));
    let each: Vec<Ident> =
        (0..VARIADIC_ARGUMENTS).map(|index| local(&format!("rest{index}"))).collect();
    Parameter {
        declared: quote!(#rest: impl #rt::ffi::VarArgs),
        before: quote!(let (#(mut #each),*) = #rt::__internal::prepare_rest(#rest, #place)?;),
        c_type: quote!(...),
        passed: quote!(#(#rt::__internal::Promoted::passed(&mut #each, #is_trusted)),*),
        ..Parameter::default()
    }
}

pub(crate) fn parameter(
    callee: &Callee<'_>,
    index: usize,
    input: ParseStream<'_>,
) -> syn::Result<Parameter> {
    let &Callee { rt, name: function, is_safe, is_trusted } = callee;
    let name = input.call(Ident::parse_any)?;
    let place = format!("{function}({})", name.unraw());
    let name = match syn::parse2::<Ident>(quote!(#name)) {
        Ok(name) if name != "gen" => name,
        _ if name == "_" => format_ident!("argument{index}"),
        _ => format_ident!("{name}_"),
    };
    input.parse::<Token![:]>()?;
    let is_out = input
        .parse::<Option<Token![&]>>()?
        .map(|_| input.parse::<Token![mut]>())
        .transpose()?
        .is_some();
    let (span, ctype) = (input.span(), input.parse::<CType>()?);
    let (internal, stored, held) =
        (quote!(#rt::__internal), ctype.stored(rt), local(&format!("held{index}")));
    let plain = ctype.plain(rt);
    let pointer = |taken: TokenStream, prepare: TokenStream| Parameter {
        declared: quote!(#name: #taken),
        before: bind_or_return(quote!(mut #held), quote!(#internal::#prepare)),
        c_type: quote!(*mut ::core::ffi::c_void),
        passed: quote!(#internal::Prepared::address(&mut #held)),
        is_pointer: true,
        ..Parameter::default()
    };
    let mut parameter = match &ctype {
        _ if is_out => Parameter {
            declared: quote!(#name: impl #rt::ffi::Out<#stored>),
            before: bind_or_return(quote!(mut #held), quote!(#internal::load(&#name, #place))),
            c_type: quote!(*mut #stored),
            passed: quote!(&raw mut #held),
            after: bind_or_return(quote!(()), quote!(#internal::store(#name, #held, #place))),
            ..Parameter::default()
        },
        CType::Value(_) | CType::Char | CType::Bool => Parameter {
            declared: quote!(#name: #plain),
            c_type: plain,
            passed: quote!(#name),
            ..Parameter::default()
        },
        _ if is_safe => {
            return Err(syn::Error::new(
                span,
                "a `safe fn` takes only numbers, enums and `&mut` parameters",
            ));
        }
        CType::Aggregate(_) => {
            let abi = ctype.abi(rt);
            Parameter {
                declared: quote!(#name: impl #rt::ffi::ByValue<#stored>),
                before: bind_or_return(quote!(#held), quote!(#internal::by_value(#name, #place))),
                c_type: quote!(::core::mem::MaybeUninit<#abi>),
                passed: quote!(#internal::Aggregate::into_abi(#held)),
                ..Parameter::default()
            }
        }
        CType::Function(alias) if is_trusted => pointer(
            quote!(impl #rt::ffi::FnPtr<#alias>),
            quote!(prepare_optional_function(#name, #place)),
        ),
        CType::Function(alias) => pointer(quote!(&#alias), quote!(prepare_function(#name, #place))),
        CType::Pointer { is_mut, to } => match (to.flattened().0, to.expected(rt)) {
            (CType::Pointer { to: inner, .. }, _) => {
                let expected = inner.expected(rt);
                pointer(
                    quote!(impl #rt::ffi::PtrPtr<#expected>),
                    quote!(prepare_table(#name, #place)),
                )
            }
            (CType::Function(_), _) => pointer(
                quote!(impl #rt::ffi::PtrPtr<#rt::ffi::Code>),
                quote!(prepare_table(#name, #place)),
            ),
            (leaf, expected) => {
                let whole = to.stored(rt);
                let least = match (leaf, &**to) {
                    (_, CType::Array { .. }) => quote!(::core::mem::size_of::<#whole>()),
                    (CType::Aggregate(view), _) => {
                        quote!(<#view as #internal::SealedPointerType>::LEAST_BYTES)
                    }
                    _ => quote!(0),
                };
                match is_mut {
                    true => pointer(
                        quote!(impl #rt::ffi::MutPtr<#expected>),
                        quote!(prepare_mut(#name, #least, #place)),
                    ),
                    false => pointer(
                        quote!(impl #rt::ffi::ConstPtr<#expected>),
                        quote!(prepare_const(#name, #least, #place)),
                    ),
                }
            }
        },
        CType::Void | CType::Array { .. } => {
            return Err(syn::Error::new(span, "C takes this by pointer"));
        }
    };
    if let CType::Pointer { is_mut, to } = &ctype {
        parameter.view = match &**to {
            CType::Aggregate(view) => Some((view.clone(), false)),
            CType::Pointer { to, .. } => {
                if let CType::Aggregate(view) = &**to {
                    Some((view.clone(), true))
                } else {
                    None
                }
            }
            _ => None,
        };
        let may_get_pointers =
            matches!(to.flattened().0, CType::Aggregate(_) | CType::Pointer { .. });
        if is_trusted && *is_mut && may_get_pointers && !is_out {
            parameter.before.extend(quote!(#internal::Prepared::trust(&mut #held);));
        }
    }
    Ok(Parameter { name: quote!(#name), ..parameter })
}

/// The Rust return type, the C return type, and the expression that converts C's result.
pub(crate) fn returned(
    callee: &Callee<'_>,
    input: ParseStream<'_>,
) -> syn::Result<(TokenStream, TokenStream, TokenStream)> {
    let &Callee { rt, name: function, is_trusted, .. } = callee;
    let value = local("value");
    if input.parse::<Option<Token![->]>>()?.is_none() {
        return Ok((quote!(()), quote!(()), quote!(Ok(#value))));
    } else if !input.peek2(Token![;]) && input.parse::<Option<status>>()?.is_some() {
        let status: Type = input.parse()?;
        let check = quote!(#rt::ffi::Status::check(#value, #function));
        return Ok((quote!(<#status as #rt::ffi::Status>::Success), quote!(#status), check));
    } else if input.parse::<Option<Token![&]>>()?.is_some() {
        let _ = (input.parse::<Lifetime>()?, input.parse::<CStr>()?);
        let text = quote!(unsafe { #rt::__internal::returned_text(#value, #function) });
        return Ok((quote!(&'static ::core::ffi::CStr), quote!(*const ::core::ffi::c_char), text));
    }
    let (span, ctype) = (input.span(), input.parse::<CType>()?);
    let bare = |handle| {
        (
            handle,
            quote!(usize),
            quote!(Ok(#rt::PointerType::from_pointer(#rt::Pointer::from_address(#value)))),
        )
    };
    Ok(match &ctype {
        CType::Value(_) | CType::Char => (ctype.stored(rt), ctype.stored(rt), quote!(Ok(#value))),
        CType::Bool => (quote!(bool), quote!(u8), quote!(Ok(#value != 0))),
        CType::Function(alias) => bare(quote!(#alias)),
        CType::Pointer { to, .. } if is_trusted => {
            (to.handle(rt), quote!(*const u8), quote!(unsafe { #rt::PointerType::from_c(#value) }))
        }
        CType::Pointer { to, .. } => bare(to.handle(rt)),
        CType::Aggregate(view) => {
            let abi = ctype.abi(rt);
            let result = quote!(#rt::__internal::returned_struct(#value, #is_trusted));
            (quote!(#view), quote!(::core::mem::MaybeUninit<#abi>), result)
        }
        CType::Void | CType::Array { .. } => {
            return Err(syn::Error::new(span, "C cannot return this"));
        }
    })
}

/// Does what `let pattern = result?;` does. Bindings have thousands of such statements, and the
/// compiler checks this form faster, because it involves no trait.
pub(crate) fn bind_or_return(pattern: TokenStream, result: TokenStream) -> TokenStream {
    let (success, failure) = (local("success"), local("failure"));
    quote! {
        let #pattern = match #result {
            ::core::result::Result::Ok(#success) => #success,
            ::core::result::Result::Err(#failure) => return ::core::result::Result::Err(#failure),
        };
    }
}
