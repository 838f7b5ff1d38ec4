use natptr_bindgen::Builder;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let artifacts = include_str!("artifacts.txt").lines();
    let builder = match cfg!(feature = "all") {
        true => artifacts.fold(Builder::new(), Builder::maven),
        false => artifacts
            .take(1)
            .fold(Builder::new(), Builder::maven)
            .package("opencv_imgproc")
            .package("opencv_imgcodecs")
            .package("opencv_features2d"),
    };
    builder.write(std::path::Path::new(&std::env::var("OUT_DIR")?).join("jars.rs"))?.tell_cargo();
    Ok(())
}
