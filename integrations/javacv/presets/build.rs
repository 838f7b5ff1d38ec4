use natptr_bindgen::Builder;

/// The versions are those of JavaCV 1.5.13.
const ARTIFACTS: [(bool, &str); 4] = [
    (!cfg!(feature = "gpl"), "org.bytedeco:ffmpeg:8.0.1-1.5.13"),
    (cfg!(feature = "gpl"), "org.bytedeco:ffmpeg-platform-gpl:8.0.1-1.5.13"),
    (cfg!(feature = "opencv"), "org.bytedeco:opencv:4.13.0-1.5.13"),
    (cfg!(feature = "tesseract"), "org.bytedeco:tesseract:5.5.2-1.5.13"),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let wanted = ARTIFACTS.into_iter().filter_map(|(is_on, artifact)| is_on.then_some(artifact));
    let output = std::path::Path::new(&std::env::var("OUT_DIR")?).join("jars.rs");
    wanted.fold(Builder::new(), Builder::maven).write(output)?.tell_cargo();
    Ok(())
}
