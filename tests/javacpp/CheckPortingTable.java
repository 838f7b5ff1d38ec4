import java.io.IOException;
import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.Member;
import java.lang.reflect.Modifier;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Lists the public and protected members of JavaCPP's pointers, scopes and indexers, each with its
 * row in docs/members.md. Run it from the repository's root, with Java 17 or later:
 *
 * <pre>java tests/javacpp/CheckPortingTable.java javacpp-1.5.14.jar [docs/members.md]</pre>
 *
 * It fails if a member has no row, a row has no member, or a row calls a function that natptr's
 * source does not name.
 */
public class CheckPortingTable {
    static final Pattern COVERED = Pattern.compile(
            "org/bytedeco/javacpp/(\\w*Pointer|PointerScope|Pointer\\$\\w+|indexer/\\w+)\\.class");
    static final Pattern CODE = Pattern.compile("`([^`]+)`");
    static final Pattern RUST_CALL = Pattern.compile("\\b([a-z_][a-z0-9_]*)(?:::<\\w+>)?\\(");
    static final String PRIMITIVE = "(byte|short|int|long|float|double|char|boolean|BigInteger)";

    /** One signature of a row, in a table for the classes that its header names. */
    record Entry(Pattern classes, String text, Pattern signature, String counterpart, int line) {
        /** Lower for a narrower header: a class by name, then XArrayIndexer, then XIndexer. */
        int breadth() {
            return classes.pattern().startsWith("\\w") ? -classes.pattern().length() : Integer.MIN_VALUE;
        }
    }

    public static void main(String[] args) throws IOException, ClassNotFoundException {
        if (args.length < 1 || args.length > 2) {
            System.err.println("usage: java tests/javacpp/CheckPortingTable.java JAVACPP_JAR [MEMBERS_MD]");
            System.exit(2);
        }
        Path page = Path.of(args.length > 1 ? args[1] : "docs/members.md");
        List<Entry> entries = readTables(page);
        List<Class<?>> classes = readClasses(Path.of(args[0]));
        Set<Entry> unused = new LinkedHashSet<>(entries);
        Set<String> problems = new LinkedHashSet<>();
        int members = 0;
        int found = 0;
        for (Class<?> type : classes) {
            for (Member member : visibleMembers(type)) {
                String name = name(type) + "." + signature(member);
                List<Entry> rows = rowsFor(member, entries);
                members++;
                if (rows.isEmpty()) {
                    problems.add("no row for " + name);
                    continue;
                }
                found++;
                rows.forEach(unused::remove);
                System.out.println(name + " => " + rows.get(0).counterpart());
            }
        }
        unused.forEach(entry -> problems.add(page + ":" + entry.line() + ": no member is " + entry.text()));
        Set<String> rustWords = readWords(Path.of("pointer-core/src"));
        rustWords.addAll(readWords(Path.of("service/src")));
        for (Entry entry : entries) {
            problem(entry, rustWords).ifPresent(why -> problems.add(page + ":" + entry.line() + ": " + why));
        }
        System.out.println(found + " of " + members + " members of " + classes.size() + " classes are in " + page);
        problems.forEach(System.err::println);
        System.exit(problems.isEmpty() && members > 0 ? 0 : 1);
    }

    /** A counterpart is code, or a reason that starts with "None". */
    static Optional<String> problem(Entry entry, Set<String> rustWords) {
        List<String> code = matches(CODE, entry.counterpart());
        if (code.isEmpty() && !entry.counterpart().matches("None\\W+\\w.*")) {
            return Optional.of("neither a counterpart nor a reason");
        }
        return code.stream().flatMap(span -> matches(RUST_CALL, span).stream())
                .filter(function -> !rustWords.contains(function))
                .findFirst().map(function -> "natptr has no " + function);
    }

    /** The rows of the member's class first, then those of the methods that it overrides. */
    static List<Entry> rowsFor(Member member, List<Entry> entries) {
        List<Entry> rows = new ArrayList<>();
        String signature = signature(member);
        for (Class<?> type = member.getDeclaringClass(); type != null; type = type.getSuperclass()) {
            String name = name(type);
            entries.stream()
                    .filter(entry -> entry.classes().matcher(name).matches())
                    .filter(entry -> entry.signature().matcher(signature).matches())
                    .sorted(Comparator.comparingInt(Entry::breadth))
                    .forEach(rows::add);
            if (member instanceof Constructor) {
                break;
            }
        }
        return rows;
    }

    /** Reads the tables whose header is {@code | `Class`, ... | natptr |}. */
    static List<Entry> readTables(Path page) throws IOException {
        List<Entry> entries = new ArrayList<>();
        List<String> lines = Files.readAllLines(page);
        Pattern classes = null;
        for (int at = 0; at < lines.size(); at++) {
            String[] cells = lines.get(at).split("(?<!\\\\)\\|");
            if (!lines.get(at).startsWith("|") || cells.length != 3) {
                classes = null;
            } else if (cells[2].trim().equals("natptr") && cells[1].contains("`")) {
                classes = Pattern.compile(matches(CODE, cells[1]).stream()
                        .map(name -> name.replaceFirst("^X", "\\\\w+"))
                        .collect(Collectors.joining("|")));
            } else if (classes != null) {
                for (String text : matches(CODE, cells[1])) {
                    entries.add(new Entry(classes, text, signaturePattern(text), cells[2].trim(), at + 1));
                }
            }
        }
        return entries;
    }

    static Pattern signaturePattern(String text) {
        return Pattern.compile(text.replace("...", "[]").replaceAll("[()\\[\\].]", "\\\\$0")
                .replaceAll("\\bX(Pointer|Buffer)\\b", "\\\\w+$1")
                .replaceAll("\\bT\\b", PRIMITIVE));
    }

    /** Loads the classes without initialising them, so that no native library is needed. */
    static List<Class<?>> readClasses(Path jar) throws IOException, ClassNotFoundException {
        ClassLoader loader = new URLClassLoader(new URL[] {jar.toUri().toURL()}, null);
        List<Class<?>> classes = new ArrayList<>();
        try (JarFile file = new JarFile(jar.toFile())) {
            for (String entry : file.stream().map(JarEntry::getName).filter(COVERED.asMatchPredicate()).sorted().toList()) {
                Class<?> type = Class.forName(entry.replace(".class", "").replace('/', '.'), false, loader);
                if (isVisible(type.getModifiers())) {
                    classes.add(type);
                }
            }
        }
        return classes;
    }

    static List<Member> visibleMembers(Class<?> type) {
        return Stream.<Member[]>of(type.getDeclaredConstructors(), type.getDeclaredFields(), type.getDeclaredMethods())
                .flatMap(Arrays::stream)
                .filter(member -> isVisible(member.getModifiers()) && !member.isSynthetic())
                .sorted(Comparator.comparing(CheckPortingTable::signature))
                .toList();
    }

    static Set<String> readWords(Path folder) throws IOException {
        Set<String> words = new HashSet<>();
        try (Stream<Path> paths = Files.walk(folder)) {
            for (Path path : paths.filter(Files::isRegularFile).toList()) {
                words.addAll(Arrays.asList(Files.readString(path).replaceAll("//.*", "").split("\\W+")));
            }
        }
        return words;
    }

    static String signature(Member member) {
        if (!(member instanceof Executable callable)) {
            return member.getName();
        }
        return Arrays.stream(callable.getParameterTypes()).map(Class::getSimpleName)
                .collect(Collectors.joining(", ", (member instanceof Constructor ? "new" : member.getName()) + "(", ")"));
    }

    static String name(Class<?> type) {
        return type.getName().replaceFirst(".*\\.", "").replace('$', '.');
    }

    static boolean isVisible(int modifiers) {
        return Modifier.isPublic(modifiers) || Modifier.isProtected(modifiers);
    }

    static List<String> matches(Pattern pattern, String text) {
        return pattern.matcher(text).results().map(match -> match.group(1)).toList();
    }
}
