//! The ported programs, under valgrind.

use std::process::Command;

use natptr::ErrorKind;

fn output_of(program: &str, arguments: &str) -> Vec<u8> {
    let mut command = Command::new(program);
    let output = command
        .args(arguments.split(' '))
        .current_dir(env!("CARGO_TARGET_TMPDIR"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn under_valgrind(command: &str) -> Vec<u8> {
    let suppressions = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/valgrind.supp");
    let options = "-q --error-exitcode=1 --leak-check=full --errors-for-leak-kinds=definite --show-leak-kinds=definite";
    output_of("valgrind", &format!("{options} --suppressions={suppressions} {command}"))
}

#[test]
fn the_decoded_frames_equal_ffmpegs() {
    // The sound comes first, so that the video is not the first stream.
    output_of(
        "ffmpeg",
        "-v error -y -f lavfi -i sine=d=1 -f lavfi -i testsrc2=d=1:s=160x90:r=25 -map 0 -map 1 -c:v mpeg4 -bf 2 clip.mkv",
    );
    let theirs = output_of(
        "ffmpeg",
        "-v error -i clip.mkv -fps_mode passthrough -f rawvideo -pix_fmt rgb24 -",
    );
    assert_eq!(theirs.len(), 25 * 160 * 90 * 3);
    assert!(under_valgrind(concat!(env!("CARGO_BIN_EXE_decode"), " clip.mkv")) == theirs);
}

#[test]
fn the_jit_builds_and_runs_a_function() {
    assert_eq!(under_valgrind(env!("CARGO_BIN_EXE_jit")), b"sum_of_squares(100) = 338350\n");
}

#[test]
fn the_query_calls_back_for_each_row() {
    let rows = "name=Dactyl;radius=NULL;\nname=Io;radius=1822;\nname=Mars' Phobos;radius=11.3;\nno such table: planets\n";
    assert_eq!(String::from_utf8(under_valgrind(env!("CARGO_BIN_EXE_query"))).unwrap(), rows);
}

#[test]
fn ffmpegs_statuses_lengths_and_owners_give_errors() -> natptr::Result<()> {
    use natptr::ffi::NULL;
    use ports::ffmpeg::*;
    unsafe {
        let missing =
            avformat_open_input(&mut AVFormatContext::null(), "/no/such/file", NULL, NULL);
        assert_eq!(missing.unwrap_err().status_code(), Some(-2));

        let format = avformat_alloc_context()?.into_owner()?;
        avformat_new_stream(&format, NULL)?;
        let parameters = format.streams_at(0)?.codecpar()?;
        assert_eq!(parameters.codec_type()?, AVMEDIA_TYPE_UNKNOWN);
        assert_eq!(format.streams_at(1).unwrap_err().kind(), ErrorKind::OutOfBounds);
        assert_eq!(format.pb()?.buffer_size().unwrap_err().kind(), ErrorKind::NullPointer);
        format.close();
        assert_eq!(parameters.codec_type().unwrap_err().kind(), ErrorKind::Released);
    }
    Ok(())
}

#[test]
fn cpython_runs_with_its_globals_inline_and_variadic_functions() -> natptr::Result<()> {
    use ports::python::*;
    unsafe {
        Py_Initialize()?;
        let pair = Py_BuildValue("(sO)", ("text", &Py_None()?))?;
        assert_eq!(pair.ob_type()?.tp_name()?.get_string()?, "tuple");
        let (mut text, mut object) = (natptr::BytePointer::null(), PyObject::null());
        assert_eq!(PyArg_ParseTuple(&pair, "sO", ([&mut text], [&mut object]))?, 1);
        assert_eq!((text.get_string()?, object.address()), ("text".into(), Py_None()?.address()));
        Py_INCREF(&pair)?;
        assert_eq!((Py_REFCNT(&pair)?, pair.ob_refcnt()?), (2, 2));
    }
    Ok(())
}
