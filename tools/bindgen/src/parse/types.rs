//! Turns libclang's types into the model's, and declares the records, enums and callbacks in them.

use clang::{Entity, EntityKind, TypeKind};

use super::Reader;
use crate::model::{Constant, Declaration, Field, Group, Shape, Signature, Type, VOID, Value};

/// natptr's `FunctionPointer` has no more.
const MOST_CALLBACK_PARAMETERS: usize = 12;
const VA_LIST: &str = "va_list";

/// Where a type is written. A record or a function type without a name takes the place's.
#[derive(Clone)]
pub(super) struct Place<'tu> {
    pub(super) name: String,
    /// A C expression of the type, if there is one.
    pub(super) expression: Option<String>,
    /// The declaration, whose children name a function type's parameters.
    pub(super) entity: Entity<'tu>,
}

impl<'tu> Place<'tu> {
    pub(super) fn of(entity: &Entity<'tu>) -> Self {
        Self { name: entity.get_name().unwrap_or_default(), expression: None, entity: *entity }
    }

    fn part(&self, name: &str, entity: Entity<'tu>) -> Self {
        let is_anonymous = name.is_empty();
        let expression = self
            .expression
            .as_ref()
            .map(|outer| if is_anonymous { outer.clone() } else { format!("{outer}.{name}") });
        Self {
            name: if is_anonymous { self.name.clone() } else { format!("{}_{name}", self.name) },
            expression,
            entity,
        }
    }

    fn element(&self) -> Self {
        Self {
            expression: self.expression.as_ref().map(|outer| format!("{outer}[0]")),
            ..self.clone()
        }
    }
}

fn unwrapped(type_: clang::Type<'_>) -> clang::Type<'_> {
    type_.get_elaborated_type().map_or(type_, unwrapped)
}

fn is_function(type_: clang::Type<'_>) -> bool {
    matches!(
        type_.get_canonical_type().get_kind(),
        TypeKind::FunctionPrototype | TypeKind::FunctionNoPrototype
    )
}

fn key_of(declaration: &Entity<'_>) -> String {
    declaration.get_usr().map(|usr| usr.0).unwrap_or_default()
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

/// The tag of a record or enum. Newer libclangs would give one without a tag its typedef's name.
fn tag_of(declaration: &Entity<'_>) -> Option<String> {
    let spelling = declaration.get_type()?.get_display_name();
    Some(spelling.split_once(' ')?.1.to_owned()).filter(|tag| is_identifier(tag))
}

fn scalar(type_: clang::Type<'_>) -> Option<Type> {
    let size = type_.get_sizeof().unwrap_or(0);
    let of_size = |names: [&'static str; 5]| names.get(size.checked_ilog2()? as usize).copied();
    let rust = match type_.get_kind() {
        TypeKind::Void => return Some(VOID),
        TypeKind::Bool => "bool",
        TypeKind::CharS | TypeKind::CharU => "c_char",
        TypeKind::Float => "f32",
        TypeKind::Double => "f64",
        _ if type_.is_signed_integer() => of_size(["i8", "i16", "i32", "i64", "i128"])?,
        _ if type_.is_unsigned_integer() => of_size(["u8", "u16", "u32", "u64", "u128"])?,
        _ => return None,
    };
    Some(Type::Scalar { rust, size, alias: None })
}

impl Reader<'_> {
    /// A record or an enum is named after its first typedef, unless the preset keeps its tag.
    pub(super) fn note_typedef(&mut self, entity: &Entity<'_>) {
        let Some((name, target)) = entity.get_name().zip(entity.get_typedef_underlying_type())
        else {
            return;
        };
        let target = unwrapped(target);
        if let (TypeKind::Record | TypeKind::Enum, Some(declaration)) =
            (target.get_kind(), target.get_declaration())
        {
            let kept = tag_of(&declaration).filter(|tag| {
                self.preset.keep_tags.matches(tag) && !self.preset.drop_tags.matches(tag)
            });
            self.typedef_names.entry(key_of(&declaration)).or_insert(kept.unwrap_or(name.clone()));
            // A record without a tag is known only by its typedef, whose attribute may align it
            // more.
            if let (None, Some(Ok(align))) =
                (tag_of(&declaration), entity.get_type().map(|it| it.get_alignof()))
            {
                self.typedef_alignments.entry(key_of(&declaration)).or_insert(align);
            }
        }
        self.typedefs.insert(name);
    }

    /// Converts a type. A record without a name gets the place's.
    pub(super) fn convert<'tu>(&mut self, type_: clang::Type<'tu>, place: &Place<'tu>) -> Type {
        match self.convert_member(type_, place) {
            Type::Group(body) => {
                let spelling = place.expression.as_ref().map(|it| format!("__typeof__({it})"));
                self.declare_unnamed(
                    place,
                    spelling,
                    Shape::Record(Some(body).filter(|it| it.size > 0)),
                )
            }
            other => other,
        }
    }

    /// Converts a type. A record without a name stays a group.
    fn convert_member<'tu>(&mut self, type_: clang::Type<'tu>, place: &Place<'tu>) -> Type {
        let type_ = unwrapped(type_);
        let (kind, declaration, element) =
            (type_.get_kind(), type_.get_declaration(), type_.get_element_type());
        match (kind, declaration, element) {
            (TypeKind::Typedef, Some(typedef), _) => self.convert_typedef(&typedef),
            (TypeKind::Record, Some(class), _) if self.is_reading_cpp => {
                self.convert_typedef(&class)
            }
            (TypeKind::Record, Some(record), _) => self.convert_record(&record, place),
            (TypeKind::Enum, Some(declaration), _) => self.convert_enum(&declaration),
            (TypeKind::FunctionPrototype | TypeKind::FunctionNoPrototype, ..) => {
                self.convert_callback(type_, place)
            }
            (
                TypeKind::ConstantArray | TypeKind::IncompleteArray | TypeKind::VariableArray,
                _,
                Some(element),
            ) => {
                let element = Box::new(self.convert(element, &place.element()));
                Type::Array { element, len: type_.get_size().unwrap_or(0) }
            }
            // The `clang` crate does not know the kind of complex numbers.
            (_, _, Some(part))
                if ["_Complex float", "_Complex double"]
                    .iter()
                    .any(|it| type_.get_display_name().ends_with(it)) =>
            {
                self.convert_complex(part, place)
            }
            _ => match (type_.get_pointee_type(), scalar(type_)) {
                (Some(target), _) => self.convert_pointer(target, place),
                (_, Some(scalar)) => scalar,
                _ if type_.get_canonical_type() != type_ => {
                    self.convert_member(type_.get_canonical_type(), place)
                }
                _ => Type::Foreign {
                    name: type_.get_display_name(),
                    size: type_.get_sizeof().unwrap_or(0),
                },
            },
        }
    }

    fn convert_pointer<'tu>(&mut self, target: clang::Type<'tu>, place: &Place<'tu>) -> Type {
        let converted = self.convert(target, &place.element());
        match converted.leaf() {
            _ if is_function(target) && converted != VOID => converted,
            Type::Foreign { .. } => Type::pointer_to(VOID, false),
            _ => Type::pointer_to(converted, target.get_canonical_type().is_const_qualified()),
        }
    }

    pub(super) fn convert_typedef(&mut self, typedef: &Entity<'_>) -> Type {
        let (place, target) = (Place::of(typedef), typedef.get_typedef_underlying_type());
        if let Some(known) = self.converted_typedefs.get(&place.name) {
            return known.clone();
        }
        let size = target.and_then(|it| it.get_sizeof().ok()).unwrap_or(0);
        let converted = match (place.name.as_str(), target) {
            ("size_t", _) => Type::Scalar { rust: "usize", size, alias: None },
            ("__builtin_va_list", _) | (_, None) => Type::Foreign { name: VA_LIST.into(), size },
            (_, Some(target)) => {
                // The record of `typedef struct { .. } *handle` leaves the name to the handle.
                let is_handle = !is_function(target)
                    && target
                        .get_pointee_type()
                        .or(target.get_element_type())
                        .is_some_and(|it| it.get_canonical_type().get_kind() == TypeKind::Record);
                let name = if is_handle { format!("{}_s", place.name) } else { place.name.clone() };
                let expression = Some(format!("(*({} *)0)", place.name));
                match self.convert(target, &Place { name, expression, entity: *typedef }) {
                    Type::Scalar { rust, size, .. }
                        if !["c_void", "bool"].contains(&rust) && self.is_own(typedef) =>
                    {
                        Type::Scalar { rust, size, alias: Some(place.name.clone()) }
                    }
                    other => other,
                }
            }
        };
        self.converted_typedefs.insert(place.name, converted.clone());
        converted
    }

    fn declare_unnamed(
        &mut self,
        place: &Place<'_>,
        spelling: Option<String>,
        shape: Shape,
    ) -> Type {
        let is_typedef = place.entity.get_kind() == EntityKind::TypedefDecl
            && place.entity.get_name().as_ref() == Some(&place.name);
        let mut name = place.name.clone();
        while self
            .model
            .shape(&name)
            .map_or(!is_typedef && self.typedefs.contains(&name), |known| *known != shape)
        {
            name.push('_');
        }
        let home = self.home_of(&place.entity);
        self.model.types.insert(name.clone(), Declaration { home, spelling, shape });
        Type::Named(name)
    }

    /// Gives `void` for a function type that natptr cannot make, whose pointer is then untyped.
    fn convert_callback<'tu>(&mut self, type_: clang::Type<'tu>, place: &Place<'tu>) -> Type {
        let signature = self.signature(type_, place);
        let obstacle = if signature.is_variadic {
            Some("it is variadic".into())
        } else if signature.parameters.len() > MOST_CALLBACK_PARAMETERS {
            Some(format!("it has more than {MOST_CALLBACK_PARAMETERS} parameters"))
        } else {
            signature.types().find_map(|it| self.model.obstacle_to_passing(it))
        };
        let Some(obstacle) = obstacle else {
            return self.declare_unnamed(place, None, Shape::Callback(signature));
        };
        self.omit(
            &place.name,
            format!("a function type that is bound as an untyped pointer, because {obstacle}"),
        );
        VOID
    }

    pub(super) fn signature<'tu>(
        &mut self,
        function: clang::Type<'tu>,
        place: &Place<'tu>,
    ) -> Signature {
        let types = function.get_argument_types().unwrap_or_default();
        let mut declared =
            place.entity.get_arguments().unwrap_or_else(|| place.entity.get_children());
        declared.retain(|child| child.get_kind() == EntityKind::ParmDecl);
        let are_own = declared.len() == types.len();
        let convert = |(index, type_): (usize, clang::Type<'tu>)| {
            let entity = declared.get(index).filter(|_| are_own);
            let name = entity.and_then(Entity::get_name).unwrap_or_else(|| format!("arg{index}"));
            let own = Place {
                name: format!("{}_{name}", place.name),
                expression: None,
                entity: *entity.unwrap_or(&place.entity),
            };
            (name, self.convert_parameter(entity.and_then(Entity::get_type).unwrap_or(type_), &own))
        };
        let parameters = types.into_iter().enumerate().map(convert).collect();
        let result = Place {
            name: format!("{}_result", place.name),
            expression: None,
            entity: place.entity,
        };
        Signature {
            parameters,
            result: function.get_result_type().map_or(VOID, |type_| self.convert(type_, &result)),
            is_variadic: function.is_variadic()
                && function.get_canonical_type().get_kind() == TypeKind::FunctionPrototype,
        }
    }

    fn convert_parameter<'tu>(&mut self, type_: clang::Type<'tu>, place: &Place<'tu>) -> Type {
        if is_function(type_) {
            return self.convert_pointer(type_, place);
        }
        match self.convert(type_, place) {
            Type::Foreign { name, .. } if name == VA_LIST => Type::pointer_to(VOID, false),
            // As in JavaCPP, a matrix is passed as a pointer to its first element.
            array @ Type::Array { .. } => match array.leaf() {
                Type::Foreign { .. } => Type::pointer_to(VOID, false),
                leaf => {
                    let is_const =
                        type_.get_canonical_type().get_display_name().starts_with("const ");
                    Type::pointer_to(
                        leaf.clone(),
                        is_const && !matches!(leaf, Type::Pointer { .. }),
                    )
                }
            },
            other => other,
        }
    }

    /// C passes a complex number like a struct of its two parts.
    fn convert_complex<'tu>(&mut self, part: clang::Type<'tu>, place: &Place<'tu>) -> Type {
        let (type_, size) = (self.convert(part, place), part.get_sizeof().unwrap_or(0));
        let field = |name: &str, offset| Field {
            name: name.into(),
            type_: type_.clone(),
            offset,
            size,
            bits: None,
        };
        let body = Group {
            is_union: false,
            fields: vec![field("re", 0), field("im", size)],
            size: 2 * size,
            align: size,
        };
        let name = format!("complex_{}", part.get_display_name());
        self.declare_unnamed(&Place { name, ..place.clone() }, None, Shape::Record(Some(body)))
    }

    /// The name of a record or enum, if it has one. Its tag becomes an alias.
    fn name_of(&mut self, declaration: &Entity<'_>) -> Option<String> {
        let tag = tag_of(declaration);
        let Some(name) = self.typedef_names.get(&key_of(declaration)).cloned() else {
            // C keeps tags and typedefs apart, as in `typedef struct file *file`.
            return tag
                .map(|tag| if self.typedefs.contains(&tag) { format!("{tag}_s") } else { tag });
        };
        if let Some(tag) = tag
            .filter(|tag| *tag != name && !self.typedefs.contains(tag) && self.is_own(declaration))
        {
            self.model.aliases.entry(tag).or_insert_with(|| Type::Named(name.clone()));
        }
        Some(name)
    }

    fn convert_record<'tu>(&mut self, declaration: &Entity<'tu>, place: &Place<'tu>) -> Type {
        let definition = declaration.get_definition();
        let Some(name) = self.name_of(declaration) else {
            return definition
                .map_or(VOID, |definition| Type::Group(self.group(&definition, place)));
        };
        if name == "__va_list_tag" {
            return Type::Foreign { name: VA_LIST.into(), size: 0 };
        } else if !self.model.types.contains_key(&name) {
            let home = self.home_of(&definition.unwrap_or(*declaration));
            let spelling = declaration.get_type().map(|it| it.get_display_name());
            let expression = spelling.as_ref().map(|it| format!("(*({it} *)0)"));
            // The record is opaque until its body is read, because the body may point to it.
            let mut record = Declaration { home, spelling, shape: Shape::Record(None) };
            self.model.types.insert(name.clone(), record.clone());
            let mut body =
                definition.filter(|_| !self.preset.opaque.matches(&name)).map(|entity| {
                    self.group(&entity, &Place { name: name.clone(), expression, entity })
                });
            if let Some((group, &align)) =
                body.as_mut().zip(self.typedef_alignments.get(&key_of(declaration)))
            {
                group.align = group.align.max(align);
            }
            if body.take_if(|body| !body.size.is_multiple_of(body.align)).is_some() {
                self.omit(
                    &format!("the members of {name}"),
                    "the record's size is no multiple of its alignment, so it is opaque",
                );
            }
            if body.as_ref().is_some_and(|body| body.size == 0 && !body.fields.is_empty()) {
                self.omit(
                    &format!("the members of {name}"),
                    "the record has the size 0, so it is opaque",
                );
            }
            record.shape = Shape::Record(body.filter(|body| body.size > 0));
            self.model.types.insert(name.clone(), record);
        }
        Type::Named(name)
    }

    fn group<'tu>(&mut self, definition: &Entity<'tu>, place: &Place<'tu>) -> Group {
        let own = definition.get_type();
        let members = own.and_then(|it| it.get_fields()).unwrap_or_default();
        Group {
            is_union: definition.get_kind() == EntityKind::UnionDecl,
            fields: members
                .iter()
                .filter_map(|member| self.field(member, definition, place))
                .collect(),
            size: own.and_then(|it| it.get_sizeof().ok()).unwrap_or(0),
            align: own.and_then(|it| it.get_alignof().ok()).unwrap_or(1),
        }
    }

    /// `None` for a member that only takes space.
    fn field<'tu>(
        &mut self,
        member: &Entity<'tu>,
        parent: &Entity<'tu>,
        place: &Place<'tu>,
    ) -> Option<Field> {
        let name = member.get_name().filter(|name| is_identifier(name)).unwrap_or_default();
        let (declared, first_bit) = (member.get_type()?, member.get_offset_of_field().ok()?);
        let (place, size) = (place.part(&name, *member), declared.get_sizeof().unwrap_or(0));
        let mut type_ = self.convert_member(declared, &place);
        let is_inner = |it: &Entity<'_>| {
            matches!(it.get_kind(), EntityKind::StructDecl | EntityKind::UnionDecl)
                && it.get_lexical_parent() == Some(*parent)
        };
        if let (Type::Named(_), Some(inner)) = (&type_, declared.get_declaration().filter(is_inner))
        {
            // JavaCPP flattens a record that is defined in place, even one with a tag.
            type_ = Type::Group(self.group(&inner, &place));
        }
        let bits = member.get_bit_field_width().map(|width| first_bit..first_bit + width);
        let is_usable = match type_.leaf() {
            Type::Group(_) => size > 0,
            Type::Named(record) => {
                self.model.shape(record) != Some(&Shape::Record(None))
                    || declared.get_sizeof() != Ok(0)
            }
            _ => !name.is_empty(),
        };
        let is_usable = is_usable && (bits.is_none() || !name.is_empty());
        is_usable.then_some(Field { name, type_, offset: first_bit / 8, size, bits })
    }

    fn convert_enum(&mut self, declaration: &Entity<'_>) -> Type {
        let name = self.name_of(declaration);
        if let Some(name) = name.clone().filter(|name| self.model.types.contains_key(name)) {
            return Type::Named(name);
        }
        let declaration = declaration.get_definition().unwrap_or(*declaration);
        let integer = declaration.get_enum_underlying_type().map(|it| it.get_canonical_type());
        let repr =
            integer.and_then(scalar).unwrap_or(Type::Scalar { rust: "u32", size: 4, alias: None });
        let is_signed = integer.is_some_and(|it| it.is_signed_integer());
        let value_of = |constant: Entity<'_>| {
            let (signed, unsigned) = constant.get_enum_constant_value()?;
            Some((constant.get_name()?, if is_signed { signed.into() } else { unsigned.into() }))
        };
        let values: Vec<(String, i128)> =
            declaration.get_children().into_iter().filter_map(value_of).collect();
        let Some(name) = name else {
            let constant = |(name, value)| {
                (name, Constant { type_: repr.clone(), value: Value::Integer(value) })
            };
            self.model.constants.extend(values.into_iter().map(constant));
            return repr;
        };
        let (home, spelling) =
            (self.home_of(&declaration), declaration.get_type().map(|it| it.get_display_name()));
        self.model.types.insert(
            name.clone(),
            Declaration { home, spelling, shape: Shape::Enum { repr, values } },
        );
        Type::Named(name)
    }
}
