package natptr;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.junit.jupiter.api.Assertions.*;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Pointer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What needs a JVM of its own. */
class ProcessTest {
    @TempDir
    Path folder;

    /** The other JVM's program. */
    static final class Child {
        public static void main(String[] arguments) {
            switch (arguments[0]) {
                case "interleave":
                    for (long seed = 0; seed < 5; seed++) {
                        Interleaving.run(seed, 1500, false);
                    }
                    break;
                case "cross":
                    try {
                        Rust.fresh(8);
                    } catch (RuntimeException | LinkageError refusal) {
                        System.out.println(refusal + " with " + Budget.totalBytes() + " bytes left");
                    }
                    break;
                default:
                    leaveWorkToRustsThreads();
                    if (arguments[0].equals("exit")) {
                        System.exit(0);
                    }
            }
        }

        /** These drops come before, during and after the JVM's end. */
        private static void leaveWorkToRustsThreads() {
            for (int index = 0; index < 200; index++) {
                try (BytePointer pointer = Kind.values()[index % Kind.values().length].allocate(8)) {
                    Rust.forgetLater(Rust.takeView(pointer, pointer), 2L * index * index);
                }
            }
            Rust.fresh(8);
        }
    }

    @Test
    void theTestsRunAgainstTheVersionAskedFor() {
        assertEquals(System.getProperty("javacpp.version"), Pointer.class.getPackage().getImplementationVersion());
    }

    @Test
    void crossingsWorkWithoutJavaCppsCollector() throws Exception {
        assertEquals("", run("interleave", "-Dorg.bytedeco.javacpp.nopointergc=true"));
    }

    @ParameterizedTest
    @CsvSource({"return", "exit"})
    void theJvmEndsWhileRustHoldsMemory(String ending) throws Exception {
        assertEquals("", run(ending));
    }

    @ParameterizedTest
    @CsvSource({
        "Pointer$NativeDeallocator, deallocatorAddress, no field deallocatorAddress of type J",
        "Pointer$ProxyDeallocator, buffer, no field buffer of type Ljava/nio/Buffer;",
        "PointerScope, getInnerScope, no method getInnerScope"
    })
    void anUnknownLayoutIsRefused(String className, String member, String reason) throws Exception {
        renameMember(className, member);
        String output = run("cross");
        assertTrue(output.startsWith("java.lang.UnsupportedOperationException: this JavaCPP has a layout"), output);
        assertTrue(output.contains(reason) && output.contains("with 0 bytes left"), output);
    }

    @Test
    void aJavaCppWithoutItsNativeLibraryIsRefused() throws Exception {
        String output = run("cross", "-Dorg.bytedeco.javacpp.loadLibraries=false");
        assertTrue(output.contains("java.lang.UnsatisfiedLinkError") && output.contains("with 0 bytes left"), output);
    }

    /** Puts a copy of one of JavaCPP's classes, with a name changed, first on the child's class path. */
    private void renameMember(String className, String member) throws IOException {
        String resource = "org/bytedeco/javacpp/" + className + ".class";
        try (InputStream original = Pointer.class.getResourceAsStream("/" + resource)) {
            // In the constant pool, a name follows its length.
            String length = "\0" + (char) member.length(), bytes = new String(original.readAllBytes(), ISO_8859_1);
            Files.createDirectories(folder.resolve(resource).getParent());
            String renamed = bytes.replace(length + member, length + member.toUpperCase(Locale.ROOT));
            Files.write(folder.resolve(resource), renamed.getBytes(ISO_8859_1));
        }
    }

    /** Returns all that the child printed, which includes any warning of -Xcheck:jni. */
    private String run(String program, String... options) throws IOException, InterruptedException {
        Path log = folder.resolve("log");
        List<String> command = new ArrayList<>();
        command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
        command.addAll(List.of(options));
        if (Runtime.version().feature() >= 22) {
            command.add("--enable-native-access=ALL-UNNAMED");
        }
        command.addAll(List.of("-Xcheck:jni", "-Dfixture=" + System.getProperty("fixture")));
        command.addAll(List.of("-cp", folder + File.pathSeparator + System.getProperty("java.class.path")));
        command.addAll(List.of(Child.class.getName(), program));
        Process child = new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(log.toFile()).start();
        try {
            assertTrue(child.waitFor(2, TimeUnit.MINUTES), "the JVM did not end");
        } finally {
            child.destroyForcibly();
        }
        assertEquals(0, child.exitValue(), Files.readString(log));
        return Files.readString(log);
    }
}
