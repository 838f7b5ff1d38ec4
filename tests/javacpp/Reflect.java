import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;

/** Prints "module kind name" for all that a jar of org.bytedeco:cuda declares in the modules we cover. */
public final class Reflect {
    private static final List<String> MODULES = List.of(
            "cudart", "nvml", "nvrtc", "nppc", "cublas", "cudnn", "cufft", "cufftw", "cufile", "cupti",
            "curand", "cusolver", "cusparse", "nccl", "nvjpeg", "nvToolsExt");
    private static final String ROOT = "org.bytedeco.cuda.";

    public static void main(String[] args) throws Exception {
        try (JarFile jar = new JarFile(args[0])) {
            for (String module : MODULES) {
                Set<String> rows = new TreeSet<>();
                for (JarEntry entry : Collections.list(jar.entries())) {
                    String name = entry.getName().replace('/', '.');
                    if (name.equals(ROOT + "global." + module + ".class")) {
                        addGlobals(load(name), rows);
                    } else if (name.startsWith(ROOT + module + ".") && name.endsWith(".class")) {
                        addStruct(load(name), rows);
                    }
                }
                rows.forEach(row -> System.out.println(module + " " + row));
            }
        }
    }

    /** Loads a class without initialising it, which would need its native library. */
    private static Class<?> load(String file) throws ClassNotFoundException {
        String name = file.substring(0, file.length() - ".class".length());
        return Class.forName(name, false, ClassLoader.getSystemClassLoader());
    }

    private static void addGlobals(Class<?> globals, Set<String> rows) {
        for (Field field : globals.getDeclaredFields()) {
            if (Modifier.isPublic(field.getModifiers())) {
                rows.add("constant " + field.getName());
            }
        }
        for (Method method : globals.getDeclaredMethods()) {
            if (isPublicNative(method)) {
                // A computed macro is a method, usually beside a field that holds its value.
                boolean macro = rows.contains("constant " + method.getName());
                rows.add((macro ? "constant " : "function ") + method.getName());
            }
        }
    }

    private static void addStruct(Class<?> struct, Set<String> rows) {
        if (struct.getSuperclass().getSimpleName().equals("FunctionPointer")) {
            return;
        }
        rows.add("struct " + struct.getSimpleName());
        for (Method method : struct.getDeclaredMethods()) {
            if (isPublicNative(method)) {
                rows.add("field " + struct.getSimpleName() + "." + method.getName());
            }
        }
    }

    private static boolean isPublicNative(Method method) {
        return Modifier.isPublic(method.getModifiers()) && Modifier.isNative(method.getModifiers());
    }
}
