//! The presets' popular helpers, whose Java cannot be translated, written once in Rust.

use super::bodies::{Binder, is_upcast};
use super::classes::{Method, POINTER, Type};
use super::form::{Body, Form, Output, Unbound};

const MAT: &str = "org/bytedeco/opencv/opencv_core/Mat";
const CV_MAT: &str = "org/bytedeco/opencv/opencv_core/CvMat";
const PIX: &str = "org/bytedeco/leptonica/PIX";
const TENSOR: &str = "org/bytedeco/pytorch/Tensor";
const NONE: &str = "_rt::Reference::NULL";

/// Writes calls for one helper, and notes the native methods among them.
pub(super) struct Calls<'a, 'b> {
    pub(super) binder: &'b Binder<'a>,
    pub(super) class: &'a str,
    natives: Vec<&'a Method<'a>>,
}

impl<'a> Calls<'a, '_> {
    fn on(
        &mut self,
        class: &'a str,
        this: &str,
        name: &str,
        descriptor: &str,
        values: &[&str],
    ) -> Result<String, Unbound> {
        let form = self.binder.named(class, name, descriptor)?;
        self.natives.extend(&form.natives);
        Ok(form.call(this, &values.iter().map(|it| it.to_string()).collect::<Vec<_>>()))
    }

    /// A call on the receiver.
    pub(super) fn own(
        &mut self,
        name: &str,
        descriptor: &str,
        values: &[&str],
    ) -> Result<String, Unbound> {
        self.on(self.class, "_t", name, descriptor, values)
    }

    pub(super) fn get(&mut self, name: &str) -> Result<String, Unbound> {
        self.own(name, "", &[])
    }

    /// The constructors of `Mat` that the others pass on to.
    fn of_mat(&mut self, method: &Method<'a>) -> Result<Option<String>, Unbound> {
        let pointer = Type::Object(POINTER).descriptor();
        Ok(Some(match method.descriptor.replace(&pointer, "P").as_str() {
            "IIIPZ" => {
                let over = self.on(
                    MAT,
                    NONE,
                    "<init>",
                    &format!("III{pointer}"),
                    &["_0", "_1", "_2", "_3"],
                )?;
                let new = self.on(MAT, NONE, "<init>", "III", &["_0", "_1", "_2"])?;
                let (data, total, size) =
                    (self.get("data")?, self.get("total")?, self.get("elemSize")?);
                format!(
                    "if _4 {{ let _s = {new}; let _t = _rt::Reference::to(&_s); let _5 = _rt::bytes_of(_3)?; \
                     _rt::require((_5.limit().saturating_sub(_5.position()) as i64) <= {total} * {size}, \"the data is larger than the Mat\")?; \
                     let _6 = {data}; if !_6.is_null() {{ _rt::copy_elements(&_5.read()?, &_6)?; }} _s }} else {{ {over} }}"
                )
            }
            "IPZ" => {
                let new = self.on(
                    MAT,
                    NONE,
                    "<init>",
                    &format!("III{pointer}Z"),
                    &["_s", "1", "_0", "_1", "_2"],
                )?;
                format!(
                    "let _s = _1.again::<_rt::Pointer>(); let _s = _s.limit().saturating_sub(_s.position()).min(i32::MAX as usize) as i32; {new}"
                )
            }
            _ => return Ok(None),
        }))
    }

    /// A factory of three integers. `make` and `free` are functions of the class `global`, and
    /// `before` are the statements that come before `free`.
    fn factory(
        &mut self,
        global: &'a str,
        [make, free]: [&str; 2],
        before: &str,
    ) -> Result<String, Unbound> {
        let made = self.on(global, NONE, make, "III", &["_0", "_1", "_2"])?;
        let class = self.binder.named(global, make, "III")?.method.result.descriptor();
        let free = self.on(global, NONE, free, &class, &["_rt::Reference::to_mut(&mut _s)"])?;
        Ok(format!(
            "let mut _s = {made}; if !_s.is_null() {{ _rt::free_with(&mut _s, |mut _s| {{ {before} {free}; _rt::Ok(()) }})?; }} _s"
        ))
    }

    /// `PIX.createHeader`, whose destructor must leave the caller's pixels alone.
    fn pix_header(&mut self) -> Result<String, Unbound> {
        let forget = self.on(
            PIX,
            "_rt::Reference::to(&_s)",
            "data",
            "Lorg/bytedeco/javacpp/IntPointer;",
            &[NONE],
        )?;
        self.factory(
            "org/bytedeco/leptonica/global/leptonica",
            ["pixCreateHeader", "pixDestroy"],
            &(forget + ";"),
        )
    }

    /// `Tensor.create(values, shape)`, which the shorter forms pass on to.
    fn of_tensor(&mut self, method: &Method<'a>) -> Result<Option<String>, Unbound> {
        let (scalar_type, shape) = match &*method.descriptor {
            "[BZ[J" => ("i64::from(_1)", "_2"),
            "[S[J" => ("2", "_1"),
            "[I[J" => ("3", "_1"),
            "[J[J" => ("4", "_1"),
            "[F[J" => ("6", "_1"),
            "[D[J" => ("7", "_1"),
            "[Z[J" => ("11", "_1"),
            // The rest make an array of one size for the shape.
            "[BZ" | "[B" | "[S" | "[I" | "[J" | "[F" | "[D" | "[Z" => {
                let sign = if method.descriptor == "[BZ" { &["_1"][..] } else { &[] };
                let values = [&["_0"], sign, &["_rt::Elements::of(&_s)"]].concat();
                let create =
                    self.on(TENSOR, NONE, "create", &format!("{}[J", method.descriptor), &values)?;
                return Ok(Some(format!("let _s = [_0.len() as i64]; {create}")));
            }
            _ => return Ok(None),
        };
        let options = self.on(
            "org/bytedeco/pytorch/TensorOptions",
            NONE,
            "<init>",
            "Lorg/bytedeco/pytorch/global/torch$ScalarType;",
            &[scalar_type],
        )?;
        let descriptor =
            "[JLorg/bytedeco/pytorch/TensorOptions;Lorg/bytedeco/pytorch/MemoryFormatOptional;";
        let zeros = self.on(
            "org/bytedeco/pytorch/global/torch",
            NONE,
            "empty",
            descriptor,
            &[shape, "_rt::Reference::to(&_8)", NONE],
        )?;
        self.class = TENSOR;
        let (count, data) = (self.get("numel")?, self.get("data_ptr")?);
        Ok(Some(format!(
            "let _8 = {options}; let _s = {zeros}; let _t = _rt::Reference::to(&_s); \
             _rt::require({count} == _0.len() as i64, \"the shape does not have as many elements as the array\")?; \
             _rt::copy_elements(&_0, &{data})?; _s"
        )))
    }

    /// An expression for the `Grid` of an image or a tensor.
    fn grid(&mut self) -> Result<Option<String>, Unbound> {
        let class = self.class;
        let mut axes = |count: &str, letter: &str, stride: &str| {
            let (count, size, stride) = (
                self.get(count)?,
                self.own("size", letter, &["_0"])?,
                self.own(stride, letter, &["_0"])?,
            );
            Ok::<_, Unbound>(format!(
                "{{ let mut _s = _rt::Axes::new(); for _0 in 0..{count} {{ _s.push(({size} as i64, {stride})); }} _s }}"
            ))
        };
        Ok(Some(match class {
            MAT => {
                let axes = axes("dims", "I", "step")?;
                let (data, depth, channels) =
                    (self.get("data")?, self.get("depth")?, self.get("channels")?);
                format!(
                    "_rt::Grid::of_image({data}.cast(), _rt::Depth::of_mat({depth})?, {axes}, {channels}.into())?"
                )
            }
            TENSOR => {
                let axes = axes("ndimension", "J", "stride")?;
                let (is_cpu, layout, data, depth) = (
                    self.get("is_cpu")?,
                    self.get("layout")?,
                    self.get("data_ptr")?,
                    self.get("scalar_type")?,
                );
                format!(
                    "{{ _rt::require({is_cpu} && {layout}.value == 0, \"only a strided tensor on the CPU has an indexer or a buffer\")?; \
                     _rt::Grid::of_tensor({data}, _rt::Depth::of_tensor({depth}.value.into())?, {axes}) }}"
                )
            }
            "org/bytedeco/opencv/opencv_core/IplImage" => {
                let shape = ["height", "width", "nChannels", "widthStep"]
                    .map(|it| self.get(it))
                    .into_iter()
                    .collect::<Result<Vec<_>, _>>()?;
                format!(
                    "_rt::Grid::of_rows({}.cast(), _rt::Depth::of_ipl_image({})?, [{}])?",
                    self.get("imageData")?,
                    self.get("depth")?,
                    shape.join(", ")
                )
            }
            CV_MAT => {
                let (data, of, rows, columns, step) = (
                    self.get("data_ptr")?,
                    self.get("type")?,
                    self.get("rows")?,
                    self.get("cols")?,
                    self.get("step")?,
                );
                format!(
                    "_rt::Grid::of_rows({data}.cast(), _rt::Depth::of_mat({of} & 7)?, [{rows}, {columns}, ({of} >> 3 & 511) + 1, {step}])?"
                )
            }
            PIX => {
                let (data, rows, columns, bits, words) = (
                    self.get("data")?,
                    self.get("h")?,
                    self.get("w")?,
                    self.get("d")?,
                    self.get("wpl")?,
                );
                format!(
                    "_rt::Grid::of_rows({data}.cast(), _rt::Depth::BYTES, [{rows}, {columns}, {bits} / 8, {words} * 4])?"
                )
            }
            _ => return Ok(None),
        }))
    }
}

pub(super) fn handwritten<'a>(
    binder: &Binder<'a>,
    class: &'a str,
    method: &'a Method<'a>,
) -> Option<Result<Form<'a>, Unbound>> {
    let mut calls = Calls { binder, class, natives: Vec::new() };
    let giving = |class| {
        move |block| Ok((block, Output::Value(binder.types.rust(class)?, Type::Object(class))))
    };
    let written = match (method.class, method.name) {
        (MAT, "<init>") => calls.of_mat(method).and_then(|it| it.map(giving(MAT)).transpose()),
        ("org/bytedeco/opencv/opencv_core/AbstractCvMat", "create" | "createHeader")
            if method.descriptor == "III" =>
        {
            let make = method.name.replace("create", "cvCreateMat");
            calls
                .factory("org/bytedeco/opencv/global/opencv_core", [&make, "cvReleaseMat"], "")
                .and_then(giving(CV_MAT))
                .map(Some)
        }
        ("org/bytedeco/leptonica/AbstractPIX", "createHeader") => {
            calls.pix_header().and_then(giving(PIX)).map(Some)
        }
        ("org/bytedeco/pytorch/AbstractTensor", "create") => {
            calls.of_tensor(method).and_then(|it| it.map(giving(TENSOR)).transpose())
        }
        ("org/bytedeco/pytorch/AbstractTensor", "shape") => {
            calls.get("ndimension").and_then(|count| {
                let block = format!(
                    "let mut _s = _rt::Vec::new(); for _0 in 0..{count} {{ _s.push({}); }} _s",
                    calls.own("size", "J", &["_0"])?
                );
                Ok(Some((block, Output::Value("_rt::Vec<i64>".into(), method.result.clone()))))
            })
        }
        (_, name) if is_upcast(method) => {
            let own = binder.named(method.class, name, &Type::Object(method.class).descriptor());
            calls.natives.extend(own.iter().flat_map(|it| &it.natives));
            giving(method.result.class()?)(format!("_rt::upcast({name:?}, _t)?")).map(Some)
        }
        _ => calls.of_vector(method),
    };
    Some(written.transpose()?.and_then(|(block, output)| {
        let parameters = method
            .parameters
            .iter()
            .map(|it| binder.types.plain_parameter(it))
            .collect::<Result<_, _>>()?;
        Ok(Form { method, parameters, output, body: Body::Block(block), natives: calls.natives })
    }))
}

/// Methods that Rust adds to a class, or has in place of Java's generic ones: the names, and the
/// items.
pub(super) fn additions<'a>(binder: &Binder<'a>, class: &'a str) -> (Vec<&'static str>, String) {
    let mut calls = Calls { binder, class, natives: Vec::new() };
    if let Ok(Some(grid)) = calls.grid() {
        let text = format!(
            "#[inline] unsafe fn _grid(&self) -> _rt::Result<_rt::Grid> {{ let _t = _rt::Reference::to(self); _rt::Ok({grid}) }}
/// `createIndexer()`. The indexer's type must be that of the elements.
pub unsafe fn create_indexer<_A: _rt::IndexerKind>(&self) -> _rt::Result<_rt::Indexer<_A>> {{ self._grid()?.indexer(true) }}
/// `createIndexer(boolean direct)`
pub unsafe fn create_indexer_with<_A: _rt::IndexerKind>(&self, _0: bool) -> _rt::Result<_rt::Indexer<_A>> {{ self._grid()?.indexer(_0) }}
/// `createBuffer()`. The pointer's type must be that of the elements.
pub unsafe fn create_buffer<_A: _rt::Element>(&self) -> _rt::Result<_rt::Pointer<_A>> {{ self._grid()?.buffer() }}
"
        );
        return (vec!["_grid", "create_indexer", "create_indexer_with", "create_buffer"], text);
    }
    let is_own = |name, descriptor| {
        binder.types.classes.method(class, name, descriptor).is_some_and(|it| it.class == class)
    };
    let vector = || {
        let element = binder
            .named(class, "get", "J")
            .ok()
            .filter(|_| is_own("get", "J") && is_own("size", ""))?;
        binder.named(class, "size", "").ok().filter(|it| it.output.rust() == "i64")?;
        Some((
            calls.get("size").ok()?,
            calls.indexed("get", 1, None).ok()?,
            element.output.rust().to_owned(),
        ))
    };
    let Some((size, get, element)) = { vector }() else { return Default::default() };
    let text = format!(
        "/// The elements, by `size()` and `get(long)`.
#[inline] pub unsafe fn iter(&self) -> _rt::Result<impl _rt::Iterator<Item = _rt::Result<{element}>> + '_> {{ \
         let _t = _rt::Reference::to(self); _rt::Ok((0..{size}).map(move |_200| _rt::Ok({get}))) }}\n"
    );
    (vec!["iter"], text)
}
