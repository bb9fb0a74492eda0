<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of an Apache Curator release, without those that a ZooKeeper brings. Nothing is built from it. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>retroscope</groupId>
  <artifactId>local-curator</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.curator</groupId>
      <artifactId>curator-recipes</artifactId>
      <version>{release}</version>
      <exclusions>
        <exclusion>
          <groupId>org.apache.zookeeper</groupId>
          <artifactId>zookeeper</artifactId>
        </exclusion>
        <exclusion>
          <groupId>org.slf4j</groupId>
          <artifactId>slf4j-api</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
