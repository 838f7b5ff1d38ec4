//! `c_struct!`: the syntax of the fields of a struct or union.

use proc_macro2::{Ident, Span, TokenStream};
use quote::format_ident;
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Attribute, Expr, ExprLit, Lit, LitInt, Meta, Token, braced, token};

use crate::attributes::take_attributes;
use crate::ctype::CType;

/// `#[layout(size = 8, align = 4)]`: what the C compiler makes of a struct.
pub(crate) struct Layout {
    pub(crate) size: LitInt,
    pub(crate) align: LitInt,
}

/// Where a field lies in a struct that `repr(C)` cannot describe.
pub(crate) enum Placement {
    Offset(LitInt),
    Bits { start: usize, end: usize, is_signed: bool },
}

impl Layout {
    pub(crate) fn parse(attribute: Attribute) -> syn::Result<Self> {
        let (mut size, mut align) = (None, None);
        attribute.parse_nested_meta(|meta| {
            let setting = match meta.path.get_ident() {
                Some(key) if key == "size" => &mut size,
                Some(key) if key == "align" => &mut align,
                _ => return Err(meta.error("expected `size` or `align`")),
            };
            *setting = Some(meta.value()?.parse()?);
            Ok(())
        })?;
        let incomplete =
            || syn::Error::new_spanned(&attribute, "expected `layout(size = N, align = N)`");
        size.zip(align).map(|(size, align)| Self { size, align }).ok_or_else(incomplete)
    }
}

impl Placement {
    fn parse_bits(input: ParseStream<'_>) -> syn::Result<Self> {
        syn::custom_keyword!(signed);
        let (span, start) = (input.span(), input.parse::<LitInt>()?.base10_parse::<usize>()?);
        input.parse::<Token![..]>()?;
        let end: usize = input.parse::<LitInt>()?.base10_parse()?;
        let is_signed = input
            .parse::<Option<Token![,]>>()?
            .map(|_| input.parse::<signed>())
            .transpose()?
            .is_some();
        match end.checked_sub(start) {
            Some(1..=64) => Ok(Self::Bits { start, end, is_signed }),
            _ => Err(syn::Error::new(span, "a bit-field has 1 to 64 bits")),
        }
    }
}

pub(crate) struct Group {
    pub(crate) is_union: bool,
    pub(crate) fields: Vec<Field>,
}

pub(crate) struct Field {
    pub(crate) attributes: Vec<Attribute>,
    /// `None` for padding and for an anonymous group.
    pub(crate) name: Option<Ident>,
    pub(crate) span: Span,
    pub(crate) accessor: Option<String>,
    pub(crate) placement: Option<Placement>,
    /// The field that has this array's length.
    pub(crate) length: Option<Ident>,
    /// The value in a new struct. It is empty for a nested struct, which has its own.
    pub(crate) default: Option<TokenStream>,
    pub(crate) content: Content,
}

pub(crate) enum Content {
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
        let mut take = |name| take_attributes(&mut attributes, name).pop();
        let offset = take("offset").map(|it| it.parse_args().map(Placement::Offset));
        let placement = offset
            .or_else(|| take("bits").map(|it| it.parse_args_with(Placement::parse_bits)))
            .transpose()?;
        let length = take("len").map(|it| it.parse_args_with(Ident::parse_any)).transpose()?;
        let default = take("default").map(|it| {
            if let Meta::List(list) = it.meta { list.tokens } else { TokenStream::new() }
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
        Ok(Self {
            attributes,
            name: (name != "_").then_some(name),
            span,
            accessor,
            placement,
            length,
            default,
            content,
        })
    }

    pub(crate) fn is_padding(&self) -> bool {
        self.name.is_none() && matches!(self.content, Content::Typed(_))
    }

    /// The name in the raw struct of this field, which is number `index` of its group.
    pub(crate) fn member(&self, index: usize) -> Ident {
        match self.name.as_ref().map(|name| name.unraw().to_string()) {
            None => format_ident!("_{index}"),
            Some(name) if syn::parse_str::<Ident>(&name).is_err() || name == "gen" => {
                format_ident!("{name}_")
            }
            Some(name) => Ident::new(&name, self.span),
        }
    }
}
