//! Java's classes, as far as bindings need them.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use cafebabe::attributes::{Annotation, AnnotationElementValue, AttributeData, AttributeInfo};
use cafebabe::bytecode::Opcode;
use cafebabe::constant_pool::LiteralConstant;
use cafebabe::descriptors::{FieldDescriptor, FieldType, ReturnDescriptor};
use cafebabe::{ClassAccessFlags, ClassFile, FieldAccessFlags, MethodAccessFlags, MethodInfo};

pub(super) const POINTER: &str = "org/bytedeco/javacpp/Pointer";
pub(super) const FUNCTION_POINTER: &str = "org/bytedeco/javacpp/FunctionPointer";
pub(super) const STRING: &str = "java/lang/String";
const RUNTIME: &str = "org/bytedeco/javacpp/";

/// The pointer types that natptr has itself, with their elements.
const OWN_POINTERS: [(&str, &str); 13] = [
    ("Pointer", "_rt::Void"),
    ("BytePointer", "u8"),
    ("ShortPointer", "i16"),
    ("IntPointer", "i32"),
    ("LongPointer", "i64"),
    ("FloatPointer", "f32"),
    ("DoublePointer", "f64"),
    ("CharPointer", "u16"),
    ("BoolPointer", "_rt::Bool"),
    ("BooleanPointer", "_rt::Boolean"),
    ("SizeTPointer", "usize"),
    ("CLongPointer", "_rt::CLong"),
    ("PointerPointer", "_rt::Entry"),
];

/// The element type of one of natptr's own pointer types.
pub(super) fn element_of(class: &str) -> Option<&'static str> {
    let name = class.strip_prefix(RUNTIME)?;
    OWN_POINTERS.iter().find(|(own, _)| *own == name).map(|(_, element)| *element)
}

pub(super) fn simple_name(class: &str) -> &str {
    class.rsplit('/').next().unwrap_or(class)
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Type<'a> {
    Void,
    /// By its letter in a descriptor.
    Primitive(char),
    Object(&'a str),
    Array(Box<Type<'a>>),
}

impl<'a> Type<'a> {
    pub(super) const INT: Self = Self::Primitive('I');

    fn of(descriptor: &'a FieldDescriptor<'a>) -> Self {
        let element = match &descriptor.field_type {
            FieldType::Object(class) => Self::Object(class),
            primitive => Self::Primitive(primitive.to_string().chars().next().unwrap_or_default()),
        };
        (0..descriptor.dimensions).fold(element, |element, _| Self::Array(element.into()))
    }

    pub(super) fn descriptor(&self) -> String {
        match self {
            Self::Void => "V".into(),
            Self::Primitive(letter) => letter.to_string(),
            Self::Object(class) => format!("L{class};"),
            Self::Array(element) => format!("[{}", element.descriptor()),
        }
    }

    /// The class, also of an array's elements.
    pub(super) fn class(&self) -> Option<&'a str> {
        match self {
            Self::Object(class) => Some(class),
            Self::Array(element) => element.class(),
            _ => None,
        }
    }
}

/// Java's and Rust's names for a primitive type.
pub(super) fn primitive_names(letter: char) -> (&'static str, &'static str) {
    match letter {
        'Z' => ("boolean", "bool"),
        'B' => ("byte", "i8"),
        'C' => ("char", "u16"),
        'S' => ("short", "i16"),
        'J' => ("long", "i64"),
        'F' => ("float", "f32"),
        'D' => ("double", "f64"),
        _ => ("int", "i32"),
    }
}

/// As Java's source has it.
impl fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Primitive(letter) => f.write_str(primitive_names(*letter).0),
            Self::Object(class) => f.write_str(&simple_name(class).replace('$', ".")),
            Self::Array(element) => write!(f, "{element}[]"),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Annotations<'a>(pub(super) &'a [Annotation<'a>]);

pub(super) fn annotation_class<'a>(annotation: &'a Annotation<'a>) -> &'a str {
    Type::of(&annotation.type_descriptor).class().unwrap_or_default()
}

/// The values of an annotation's element, which is an array or one value.
pub(super) fn values<'a>(
    annotation: &'a Annotation<'a>,
    element: &str,
) -> &'a [AnnotationElementValue<'a>] {
    match annotation.elements.iter().find(|it| it.name == element).map(|it| &it.value) {
        Some(AnnotationElementValue::ArrayValue(values)) => values,
        Some(value) => std::slice::from_ref(value),
        None => &[],
    }
}

pub(super) fn strings<'a>(annotation: &'a Annotation<'a>, element: &str) -> Vec<&'a str> {
    let string = |value: &'a AnnotationElementValue<'a>| match value {
        AnnotationElementValue::StringConstant(text) => Some(&**text),
        AnnotationElementValue::ClassLiteral { class_name } => {
            class_name.strip_prefix('L')?.strip_suffix(';')
        }
        _ => None,
    };
    values(annotation, element).iter().filter_map(string).collect()
}

impl<'a> Annotations<'a> {
    fn of(attributes: &'a [AttributeInfo<'a>]) -> Self {
        let found = attributes.iter().find_map(|attribute| match &attribute.data {
            AttributeData::RuntimeVisibleAnnotations(annotations) => Some(&annotations[..]),
            _ => None,
        });
        Self(found.unwrap_or_default())
    }

    /// JavaCPP's annotation of this simple name.
    pub(super) fn get(self, name: &str) -> Option<&'a Annotation<'a>> {
        self.0.iter().find(|it| {
            annotation_class(it).strip_prefix("org/bytedeco/javacpp/annotation/") == Some(name)
        })
    }

    pub(super) fn has(self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub(super) fn string(self, name: &str, element: &str) -> Option<&'a str> {
        strings(self.get(name)?, element).first().copied()
    }
}

pub(super) struct Method<'a> {
    /// The class that declares it.
    pub(super) class: &'a str,
    pub(super) name: &'a str,
    pub(super) parameters: Vec<Type<'a>>,
    pub(super) result: Type<'a>,
    /// What its descriptor has between the parentheses.
    pub(super) descriptor: String,
    pub(super) is_static: bool,
    pub(super) is_native: bool,
    /// Whether it is public or protected.
    pub(super) is_visible: bool,
    /// Whether its result's type is a type variable.
    pub(super) is_generic: bool,
    pub(super) annotations: Annotations<'a>,
    parameter_annotations: Vec<Annotations<'a>>,
    pub(super) code: &'a [(usize, Opcode<'a>)],
}

impl<'a> Method<'a> {
    fn of(class: &'a str, info: &'a MethodInfo<'a>) -> Self {
        let parameters: Vec<Type<'a>> = info.descriptor.parameters.iter().map(Type::of).collect();
        let mut method = Self {
            class,
            name: &info.name,
            descriptor: parameters.iter().map(Type::descriptor).collect(),
            parameters,
            result: match &info.descriptor.return_type {
                ReturnDescriptor::Return(result) => Type::of(result),
                ReturnDescriptor::Void => Type::Void,
            },
            is_static: info.access_flags.contains(MethodAccessFlags::STATIC),
            is_native: info.access_flags.contains(MethodAccessFlags::NATIVE),
            is_visible: info
                .access_flags
                .intersects(MethodAccessFlags::PUBLIC | MethodAccessFlags::PROTECTED),
            is_generic: false,
            annotations: Annotations::of(&info.attributes),
            parameter_annotations: Vec::new(),
            code: &[],
        };
        for attribute in &info.attributes {
            match &attribute.data {
                AttributeData::Code(code) => {
                    method.code = code.bytecode.as_ref().map_or(&[], |it| &it.opcodes)
                }
                AttributeData::Signature(signature) => method.is_generic = signature.contains(")T"),
                AttributeData::RuntimeVisibleParameterAnnotations(all) => {
                    method.parameter_annotations =
                        all.iter().map(|it| Annotations(&it.annotations)).collect();
                }
                _ => {}
            }
        }
        method
    }

    pub(super) fn annotations_of(&self, parameter: usize) -> Annotations<'a> {
        self.parameter_annotations.get(parameter).copied().unwrap_or_default()
    }

    pub(super) fn is_constructor(&self) -> bool {
        self.name == "<init>"
    }

    /// The names of the methods that its body calls.
    pub(super) fn callees(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.code.iter().filter_map(|(_, op)| match op {
            Opcode::Invokevirtual(it) | Opcode::Invokestatic(it) | Opcode::Invokespecial(it) => {
                Some(&*it.name_and_type.name)
            }
            _ => None,
        })
    }
}

/// Java's signature.
impl fmt::Display for Method<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_constructor() {
            true => write!(f, "{}", Type::Object(self.class))?,
            false => write!(f, "{} {}", self.result, self.name)?,
        }
        write!(
            f,
            "({})",
            self.parameters.iter().map(Type::to_string).collect::<Vec<_>>().join(", ")
        )
    }
}

/// A static final field.
pub(super) struct Field<'a> {
    pub(super) name: &'a str,
    pub(super) of: Type<'a>,
    pub(super) is_visible: bool,
    /// Its value, unless the class's initialiser computes that.
    pub(super) literal: Option<&'a LiteralConstant<'a>>,
}

pub(super) struct Class<'a> {
    pub(super) name: &'a str,
    /// The number of its source.
    pub(super) source: usize,
    pub(super) superclass: Option<&'a str>,
    pub(super) is_abstract: bool,
    pub(super) is_public: bool,
    pub(super) is_deallocator: bool,
    pub(super) has_virtuals: bool,
    /// For an enum that stands for one of C++: the letter of its value's type.
    pub(super) enum_value: Option<char>,
    pub(super) annotations: Annotations<'a>,
    pub(super) fields: Vec<Field<'a>>,
    /// Without abstract methods, and those that the compiler made.
    pub(super) methods: Vec<Method<'a>>,
    /// The numbers of the methods of each name. A global class can have ten thousand.
    by_name: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Class<'a> {
    fn of(file: &'a ClassFile<'a>, source: usize) -> Self {
        let name: &str = &file.this_class;
        let is_written = |info: &&MethodInfo<'_>| {
            !info
                .access_flags
                .intersects(MethodAccessFlags::SYNTHETIC | MethodAccessFlags::ABSTRACT)
        };
        let constants = file.fields.iter().filter(|it| {
            it.access_flags.contains(FieldAccessFlags::STATIC | FieldAccessFlags::FINAL)
        });
        let field = |info: &'a cafebabe::FieldInfo<'a>| Field {
            name: &info.name,
            of: Type::of(&info.descriptor),
            is_visible: info.access_flags.contains(FieldAccessFlags::PUBLIC),
            literal: info.attributes.iter().find_map(|it| match &it.data {
                AttributeData::ConstantValue(literal) => Some(literal),
                _ => None,
            }),
        };
        let value = file
            .fields
            .iter()
            .find(|it| it.name == "value" && file.access_flags.contains(ClassAccessFlags::ENUM));
        let methods: Vec<Method<'a>> =
            file.methods.iter().filter(is_written).map(|info| Method::of(name, info)).collect();
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        methods
            .iter()
            .enumerate()
            .for_each(|(at, method)| by_name.entry(method.name).or_default().push(at));
        Self {
            name,
            source,
            superclass: file.super_class.as_deref(),
            is_abstract: file.access_flags.contains(ClassAccessFlags::ABSTRACT),
            is_public: file.access_flags.contains(ClassAccessFlags::PUBLIC),
            is_deallocator: file.interfaces.iter().any(|it| it.ends_with("Pointer$Deallocator")),
            has_virtuals: methods.iter().any(|it| it.annotations.has("Virtual")),
            enum_value: value.and_then(|it| {
                if let Type::Primitive(letter) = Type::of(&it.descriptor) {
                    Some(letter)
                } else {
                    None
                }
            }),
            annotations: Annotations::of(&file.attributes),
            fields: constants.map(field).collect(),
            methods,
            by_name,
        }
    }

    pub(super) fn methods_named<'s>(
        &'s self,
        name: &str,
    ) -> impl Iterator<Item = &'s Method<'a>> + use<'s, 'a> {
        self.by_name.get(name).into_iter().flatten().map(|&at| &self.methods[at])
    }

    pub(super) fn package(&self) -> &'a str {
        self.name.rsplit_once('/').map_or("", |(package, _)| package)
    }

    /// Its `@Platform` annotations, for all platforms.
    pub(super) fn platforms(&self) -> Vec<&'a Annotation<'a>> {
        let listed = self.annotations.get("Properties").map_or(&[][..], |it| values(it, "value"));
        let nested = listed.iter().filter_map(|value| match value {
            AnnotationElementValue::AnnotationValue(platform) => Some(platform),
            _ => None,
        });
        nested.chain(self.annotations.get("Platform")).collect()
    }

    /// The libraries that those name.
    pub(super) fn own_preloads(&self) -> Vec<&'a str> {
        let named = |element| {
            self.platforms().into_iter().flat_map(move |platform| strings(platform, element))
        };
        named("preload").chain(named("link")).filter(|it| !it.is_empty()).collect()
    }
}

/// All classes of a run, but for JavaCPP's own runtime.
pub(super) struct Classes<'a>(BTreeMap<&'a str, Class<'a>>);

impl<'a> Classes<'a> {
    /// If two sources have a class, the first one's is taken.
    pub(super) fn of(files: &'a [Vec<ClassFile<'a>>]) -> Self {
        let numbered = files
            .iter()
            .enumerate()
            .rev()
            .flat_map(|(source, files)| files.iter().map(move |file| (source, file)));
        let is_runtime = |name: &str| {
            name.strip_prefix(RUNTIME).is_some_and(|rest| {
                !["chrono/", "global/", "presets/"].iter().any(|it| rest.starts_with(it))
            })
        };
        let classes = numbered
            .filter(|(_, file)| !is_runtime(&file.this_class))
            .map(|(source, file)| Class::of(file, source));
        Self(classes.map(|class| (class.name, class)).collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<&Class<'a>> {
        self.0.get(name)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Class<'a>> {
        self.0.values()
    }

    /// The class and its superclasses, as far as the jars have them. Java's compiler allows no
    /// circle, so the limit matters only for a damaged jar.
    pub(super) fn lineage(&self, name: &str) -> impl Iterator<Item = &Class<'a>> {
        std::iter::successors(self.get(name), |class| self.get(class.superclass?)).take(64)
    }

    /// The class that `class` is nested in.
    pub(super) fn outer(&self, class: &Class<'a>) -> Option<&Class<'a>> {
        self.get(class.name.rsplit_once('$')?.0)
    }

    /// For a subclass of `Pointer`: the class of JavaCPP's runtime that it extends, or is.
    pub(super) fn root(&self, name: &'a str) -> Option<&'a str> {
        let root = self.lineage(name).last().map_or(Some(name), |class| class.superclass)?;
        (element_of(root).is_some() || root == FUNCTION_POINTER).then_some(root)
    }

    pub(super) fn extends(&self, name: &'a str, base: &str) -> bool {
        name == base
            || (base == POINTER && self.root(name).is_some())
            || self.lineage(name).any(|it| it.superclass == Some(base))
    }

    /// The classes whose annotations apply to `class`: those around it, those above it, and those
    /// that they name in `@Properties(inherit)`. The nearest come first.
    pub(super) fn configuring<'s>(&'s self, class: &'s Class<'a>) -> Vec<&'s Class<'a>> {
        let (mut found, mut at) = (vec![class], 0);
        while let Some(&class) = found.get(at) {
            let inherited = class
                .annotations
                .get("Properties")
                .map(|it| strings(it, "inherit"))
                .unwrap_or_default();
            for next in inherited
                .into_iter()
                .chain(class.superclass)
                .filter_map(|it| self.get(it))
                .chain(self.outer(class))
            {
                if !found.iter().any(|known| known.name == next.name) {
                    found.push(next);
                }
            }
            at += 1;
        }
        found
    }

    pub(super) fn is_of_javacpp(&self, class: &Class<'a>) -> bool {
        let is_annotated = |class: &&Class<'_>| {
            class.annotations.has("Properties") || class.annotations.has("Platform")
        };
        self.root(class.name).is_some() || self.configuring(class).iter().any(is_annotated)
    }

    /// The method that Java finds from the class `name`.
    pub(super) fn method(&self, name: &str, method: &str, descriptor: &str) -> Option<&Method<'a>> {
        let depth = if method == "<init>" { 1 } else { usize::MAX };
        self.lineage(name)
            .take(depth)
            .flat_map(|class| class.methods_named(method))
            .find(|it| it.descriptor == descriptor)
    }
}
