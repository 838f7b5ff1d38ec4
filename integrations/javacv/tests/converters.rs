//! Frames as other libraries' images.

#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod support;

use javacv::org::bytedeco::leptonica::global::leptonica::*;
use javacv::org::bytedeco::opencv::global::opencv_core::*;
use javacv::org::bytedeco::opencv::opencv_core::*;
use javacv::*;
use natptr::prelude::*;
use natptr::{ErrorKind, Result};

fn first_image(name: &str) -> Frame {
    let mut grabber = FFmpegFrameGrabber::new(support::media().join(name));
    grabber.start().and_then(|()| grabber.grab_image()).unwrap().unwrap()
}

fn pixel(frame: &Frame, row: usize, column: usize) -> Vec<u8> {
    let pixels: UByteIndexer = frame.create_indexer().unwrap();
    (0..frame.image_channels as usize)
        .map(|channel| pixels.get([row, column, channel]).unwrap() as u8)
        .collect()
}

#[test]
fn a_mat_shares_a_frames_pixels_and_keeps_them() -> Result<()> {
    unsafe {
        let (converter, frame) = (OpenCVFrameConverter_ToMat::new(), first_image("odd.webm"));
        let (mat, expected) = (converter.convert(&frame)?, pixel(&frame, 116, 202));
        assert_eq!(
            (mat.data()?.address(), mat.type_()?, mat.cols()?),
            (frame.image[0].bytes()?.address(), CV_8UC3, 203)
        );
        frame.close();
        let corner = converter.convert(&mat.apply(&Rect::new((200, 110, 3, 7))?)?)?;
        assert_eq!(pixel(&corner, 6, 2), expected);

        assert!(converter.convert(&Frame::default())?.is_null());
        assert!(
            converter.convert(&Mat::new(())?)?.image.is_empty()
                && converter.convert(&Mat::null())?.image.is_empty()
        );
        assert_eq!(
            converter.convert(&Frame { image_height: 8, ..corner }).unwrap_err().kind(),
            ErrorKind::OutOfBounds
        );
        mat.close();
        assert_eq!(converter.convert(&mat).unwrap_err().kind(), ErrorKind::Released);
    }
    Ok(())
}

#[test]
fn a_frame_keeps_its_pixels_when_the_mat_gets_others() -> Result<()> {
    unsafe {
        let mat = Mat::new((300, 400, CV_32FC1, &Scalar::new(2.5)?))?;
        let frame = OpenCVFrameConverter_ToMat::new().convert(&mat)?;
        assert_eq!(frame.image[0].bytes()?.address(), mat.data()?.address());
        mat.create((900, 900, CV_8UC1))?;
        mat.close();
        assert_eq!(
            frame.create_indexer::<natptr::indexer::kind::Float>()?.get([299, 399, 0])?,
            2.5
        );
    }
    Ok(())
}

#[test]
fn an_ipl_image_shares_pixels_in_both_directions() -> Result<()> {
    unsafe {
        let (converter, frame) = (OpenCVFrameConverter_ToIplImage::new(), first_image("odd.webm"));
        let (image, expected) = (converter.convert(&frame)?, pixel(&frame, 116, 202));
        let back = converter.convert(&image)?;
        assert_eq!(back.image[0].bytes()?.address(), frame.image[0].bytes()?.address());
        frame.close();
        drop((frame, image));
        (0..3).for_each(|_| _ = first_image("odd.avi"));
        assert_eq!(pixel(&back, 116, 202), expected);

        let signed = converter.convert(&IplImage::create((3, 2, IPL_DEPTH_16S, 1))?)?;
        assert_eq!(
            (signed.image_depth, converter.convert(&signed)?.depth()?),
            (Frame::DEPTH_SHORT, IPL_DEPTH_16S)
        );
    }
    Ok(())
}

#[test]
fn a_pix_has_the_frames_values() -> Result<()> {
    unsafe {
        let converter = LeptonicaFrameConverter::new();
        for channels in [1, 3, 4] {
            let frame = Frame::new((7, 5, Frame::DEPTH_UBYTE, channels))?;
            frame.image[0]
                .cast::<u8>()?
                .write()?
                .iter_mut()
                .enumerate()
                .for_each(|(at, it)| *it = at as u8);
            let (pix, expected, mut value) = (converter.convert(&frame)?, pixel(&frame, 4, 6), [0]);
            pixGetPixel((&pix, 6, 4, &mut value[..]))?;
            assert_eq!(
                value[0].to_be_bytes()[if channels == 1 { 3 } else { 0 }..][..expected.len()],
                expected
            );
            assert_eq!(pixel(&converter.convert(&pix)?, 4, 6)[..expected.len()], expected);
        }
        let mut binary = pixCreate(9, 2, 1)?;
        pixSetPixel(&binary, 8, 1, 1)?;
        let frame = converter.convert(&binary)?;
        assert_eq!([pixel(&frame, 1, 8), pixel(&frame, 1, 7)], [[0], [255]]);
        pixDestroy(&mut binary)
    }
}

#[test]
fn an_image_has_the_frames_colours() -> Result<()> {
    let (converter, frame) = (ImageFrameConverter::new(), first_image("still.png"));
    let image = converter.convert(&frame)?;
    assert_eq!(image, image::open(support::media().join("still.png")).unwrap());
    assert_eq!(pixel(&converter.convert(&image)?, 10, 50), pixel(&frame, 10, 50));
    assert_eq!(
        converter.convert(&Frame::default()).unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
    Ok(())
}

#[test]
fn opencv_grabs_every_image_of_a_file() -> Result<()> {
    let mut grabber = OpenCVFrameGrabber::new(&support::media().join("plain.avi"));
    grabber.set_image_mode(ImageMode::GRAY).start()?;
    let frames = std::iter::from_fn(|| grabber.grab().transpose()).collect::<Result<Vec<_>>>()?;
    grabber.set_frame_number(4)?;
    let fifth = grabber.grab()?.unwrap();
    grabber.close()?;
    assert_eq!((frames.len(), frames[0].image_channels), (10, 1));
    let bytes = |frame: &Frame| frame.image[0].bytes().unwrap().to_vec().unwrap();
    assert!(bytes(&fifth) == bytes(&frames[4]) && bytes(&fifth) != bytes(&frames[5]));
    assert_eq!(OpenCVFrameGrabber::new("missing.avi").start().unwrap_err().kind(), ErrorKind::Os);
    Ok(())
}
