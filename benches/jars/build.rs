fn main() -> Result<(), Box<dyn std::error::Error>> {
    natptr_bindgen::Builder::new()
        .maven("org.bytedeco:opencv:4.13.0-1.5.13")
        .maven("org.bytedeco:pytorch:2.10.0-1.5.13")
        .package("opencv_imgproc")
        .package("torch")
        .write(std::path::Path::new(&std::env::var("OUT_DIR")?).join("jars.rs"))?
        .tell_cargo();
    Ok(())
}
