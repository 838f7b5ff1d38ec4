//! The pipeline as a library, which `java/Beside.java` loads into a JVM that uses OpenCV too.

#[path = "../src/bin/pipeline.rs"]
mod pipeline;

#[unsafe(no_mangle)]
extern "system" fn Java_Beside_pipelineInRust(_env: usize, _class: usize) {
    pipeline::main().unwrap();
}
