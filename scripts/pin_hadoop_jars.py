"""Writes the list of Hadoop's jars. Run it, with Maven installed, when HADOOP_VERSION changes."""

import subprocess
import tempfile
from pathlib import Path

from pai_management.bundle.hadoop import HADOOP_VERSION
from pai_management.bundle.store import sha256_of

JARS = Path(__file__).parent.parent / "pai_management/bundle/hadoop-jars.txt"

WITH_DEPENDENCIES = (
    *("common", "hdfs", "hdfs-client", "distcp", "yarn-client"),
    *("yarn-server-resourcemanager", "yarn-server-nodemanager", "yarn-server-timelineservice"),
    *("mapreduce-client-hs", "mapreduce-client-jobclient"),
)
# (name, version, classifier). The two programs keep to MapReduce's stable interface, and not every
# mirror has their newest release.
ALONE = (
    ("hdfs", HADOOP_VERSION, "tests"),
    ("mapreduce-examples", "3.4.2", ""),
    ("streaming", "3.4.2", ""),
)


def project_text() -> str:
    nothing_else = "<exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion>"
    wanted = [(name, HADOOP_VERSION, "", "") for name in WITH_DEPENDENCIES]
    wanted += [(*artifact, nothing_else) for artifact in ALONE]
    dependencies = "".join(
        f"""<dependency>
          <groupId>org.apache.hadoop</groupId> <artifactId>hadoop-{name}</artifactId>
          <version>{version}</version> <classifier>{classifier}</classifier>
          <exclusions>{exclusions}</exclusions>
        </dependency>"""
        for name, version, classifier, exclusions in wanted
    )
    return f"""<project>
      <modelVersion>4.0.0</modelVersion>
      <groupId>paictl</groupId> <artifactId>hadoop</artifactId> <version>1</version>
      <dependencies>{dependencies}</dependencies>
    </project>"""


def jars_text(folder: Path) -> str:
    (folder / "pom.xml").write_text(project_text())
    command = ["mvn", "--batch-mode", "--quiet", "--strict-checksums"]
    command += ["dependency:copy-dependencies", "-DincludeScope=runtime"]
    command += ["-Dmdep.useRepositoryLayout", "-DoutputDirectory=jars"]
    subprocess.run(command, cwd=folder, check=True)
    lines = ["# Path on Maven Central, size, SHA-256. Written by scripts/pin_hadoop_jars.py."]
    for jar in sorted((folder / "jars").rglob("*.jar")):
        lines.append(f"{jar.relative_to(folder / 'jars')} {jar.stat().st_size} {sha256_of(jar)}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        JARS.write_text(jars_text(Path(scratch)))
